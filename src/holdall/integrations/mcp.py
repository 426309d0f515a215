"""One session's files as an MCP server: tools for a model, and resources that report their changes."""

import asyncio
import base64
import logging
import signal
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any
from urllib.parse import quote, unquote

from pydantic import ValidationError

from holdall import (
    ArtifactEvent,
    AsyncHoldall,
    AsyncSession,
    Conflict,
    HoldallError,
    InvalidRequest,
    NotFound,
    PathEvent,
    __version__,
)

try:
    from mcp import MCPError, types
    from mcp.server import NotificationOptions, Server, ServerRequestContext
    from mcp.server.session import ServerSession
    from mcp.server.stdio import stdio_server
    from mcp.server.subscriptions import (
        InMemorySubscriptionBus,
        ListenHandler,
        ResourcesListChanged,
        ResourceUpdated,
    )
    from mcp.types.version import MODERN_PROTOCOL_VERSIONS

    from holdall.integrations._mcp_tools import READING, WHOLE_FILE_BYTES, WRITING, Tool
except ModuleNotFoundError as missing:
    raise ImportError("Install Holdall's mcp extra: pip install '.[mcp]' in its folder.") from missing

_RESOURCES_PAGE = 1000
# A push of thousands of files should not make the client list them thousands of times.
_LIST_CHANGE_SECONDS = 0.5

_log = logging.getLogger("holdall")


def serve(session_id: str) -> None:
    """Serves on standard input and output, until the input ends."""
    # A gentler stop would wait for the SDK's thread that reads the input, which cannot be cancelled.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(_serve(session_id))


async def _serve(session_id: str) -> None:
    async with AsyncHoldall() as client:
        session = client.session(session_id)
        # First, so that a wrong id or token is one plain error.
        now = (await session.info()).last_sequence
        handlers = _Handlers(session, writable=bool({"workspace", "admin"} & await client.scopes()))
        server = Server(
            "holdall",
            version=__version__,
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
            on_list_resources=handlers.list_resources,
            on_read_resource=handlers.read_resource,
            on_subscribe_resource=handlers.subscribe,
            on_unsubscribe_resource=handlers.unsubscribe,
            on_subscriptions_listen=ListenHandler(handlers.bus),
        )
        options = server.create_initialization_options(NotificationOptions(resources_changed=True))
        async with stdio_server() as (incoming, outgoing), asyncio.TaskGroup() as tasks:
            reporting = [
                tasks.create_task(handlers.follow(now)),
                tasks.create_task(handlers.report_list_changes()),
            ]
            await server.run(incoming, outgoing, options)
            for task in reporting:
                task.cancel()


class _Handlers:
    def __init__(self, session: AsyncSession, *, writable: bool) -> None:
        self.bus = InMemorySubscriptionBus()
        self._session = session
        self._top = f"holdall://{session.id}/"
        self._tools = {tool.name: tool for tool in READING + (WRITING if writable else ())}
        self._list_changed = asyncio.Event()
        # Before the protocol of 2026-07-28, a client subscribes file by file and does not listen to the bus.
        self._older_client: ServerSession | None = None
        self._subscribed: dict[str, str] = {}

    async def list_tools(self, _: object, __: object) -> types.ListToolsResult:
        def offered(tool: type[Tool]) -> types.Tool:
            schema = tool.model_json_schema()
            del schema["title"]
            hints = types.ToolAnnotations(read_only_hint=tool in READING, open_world_hint=False)
            return types.Tool(
                name=tool.name, description=schema.pop("description"), input_schema=schema, annotations=hints
            )

        return types.ListToolsResult(tools=[offered(tool) for tool in self._tools.values()])

    async def call_tool(self, _: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if not (tool := self._tools.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"The tools are {', '.join(self._tools)}.")
        try:
            result = await tool.model_validate(params.arguments or {}).run(self._session.files)
        except ValidationError as error:
            fault = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        except HoldallError as error:
            fault = error.detail
        else:
            return types.CallToolResult(
                content=[types.TextContent(text=result) if isinstance(result, str) else result]
            )
        return types.CallToolResult(content=[types.TextContent(text=fault[:2000])], is_error=True)

    async def list_resources(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._older_client = context.session
        with _protocol_errors():
            cursor = params.cursor if params else None
            page = await self._session.files.list_page(recursive=True, limit=_RESOURCES_PAGE, page=cursor)
        return types.ListResourcesResult(
            resources=[
                types.Resource(
                    uri=self._top + quote(each.path), name=each.path, mime_type=each.mime_type, size=each.size
                )
                for each in page.entries
                if each.type == "file"
            ],
            next_cursor=page.next_page,
        )

    async def read_resource(
        self, _: object, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _protocol_errors():
            entry, data = await self._session.files.load(self._path(params.uri), largest=WHOLE_FILE_BYTES)
        content: types.TextResourceContents | types.BlobResourceContents
        try:
            content = types.TextResourceContents(
                uri=params.uri, mime_type=entry.mime_type, text=data.decode()
            )
        except UnicodeDecodeError:
            blob = base64.b64encode(data).decode()
            content = types.BlobResourceContents(uri=params.uri, mime_type=entry.mime_type, blob=blob)
        return types.ReadResourceResult(contents=[content])

    async def subscribe(
        self, context: ServerRequestContext[Any], params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        self._older_client = context.session
        self._subscribed[self._path(params.uri)] = params.uri
        return types.EmptyResult()

    async def unsubscribe(self, _: object, params: types.UnsubscribeRequestParams) -> types.EmptyResult:
        self._subscribed.pop(self._path(params.uri), None)
        return types.EmptyResult()

    async def follow(self, after: int) -> None:
        try:
            async with aclosing(self._session.log(after=after, follow=True)) as events:
                async for event in events:
                    if not isinstance(event, ArtifactEvent | PathEvent):
                        continue
                    if event.change_type != "updated":
                        self._list_changed.set()
                    await self.bus.publish(ResourceUpdated(uri=self._top + quote(event.relative_path)))
                    if self._older_client and (uri := self._subscribed.get(event.relative_path)):
                        await self._older_client.send_resource_updated(uri)
        except HoldallError as error:
            # The server stays, so that each tool can tell the model the cause.
            _log.warning("Changes are no longer reported: %s", error.detail)

    async def report_list_changes(self) -> None:
        while await self._list_changed.wait():
            self._list_changed.clear()
            await self.bus.publish(ResourcesListChanged())
            if self._older_client:
                await self._older_client.send_resource_list_changed()
            await asyncio.sleep(_LIST_CHANGE_SECONDS)

    def _path(self, uri: str) -> str:
        if not uri.startswith(self._top):
            raise MCPError(types.INVALID_PARAMS, f"This server's resources begin with {self._top}")
        return unquote(uri.removeprefix(self._top))


@contextmanager
def _protocol_errors() -> Iterator[None]:
    try:
        yield
    except HoldallError as error:
        at_fault = isinstance(error, NotFound | InvalidRequest | Conflict)
        raise MCPError(types.INVALID_PARAMS if at_fault else types.INTERNAL_ERROR, error.detail) from error
