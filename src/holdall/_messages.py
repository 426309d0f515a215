"""Reading a session's messages, and making a model's input of them."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from holdall._events import AnyEvent
from holdall._http import Api
from holdall._workspace.workspace import AsyncWorkspace, despite_a_purge
from holdall_service.protocol.events import MessageEvent
from holdall_service.protocol.messages import Message, MessagePage
from holdall_service.protocol.projections import NewProjection, Projection
from holdall_service.protocol.sessions import SessionInfo

Follow = Callable[[int], AsyncGenerator[AnyEvent, None]]
"""The log after a sequence, without end."""


async def messages(
    api: Api, route: str, *, after: int, follow: Follow | None
) -> AsyncGenerator[Message, None]:
    # Taken before the history, so that following it misses nothing and replays few file events.
    cursor = (await api.get(route, SessionInfo)).last_sequence if follow else 0
    has_more = True
    while has_more:
        page = await api.get(f"{route}/messages", MessagePage, {"page": after})
        has_more = page.next_page is not None
        for message in page.messages:
            after = message.sequence
            yield message
    if follow:
        async with aclosing(follow(max(after, cursor))) as events:
            async for event in events:
                if isinstance(event, MessageEvent):
                    yield await api.get(f"{route}/messages/{event.message_id}", Message)


async def prompt(
    api: Api, route: str, workspace: AsyncWorkspace, wanted: NewProjection
) -> list[dict[str, Any]]:
    # Limits that are not set take the format's defaults, so they must stay that way.
    body = wanted.model_dump_json(exclude_unset=True).encode()

    async def project() -> list[dict[str, Any]]:
        projection = await api.post(f"{route}/projection", Projection, body)
        await workspace._place(projection.workspace_id, projection.files)
        return projection.messages

    return await despite_a_purge(project)
