"""The methods of a session that send, read and erase messages, and make a model's input of them."""

import asyncio
import base64
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from holdall._arguments import Citable, MessageId, citations_of, message_id_of
from holdall._downloads import RemoteFile, fetched
from holdall._errors import NotFound
from holdall._events import AnyEvent, Transport
from holdall._http import Api, checked
from holdall._tasks import side_by_side, together
from holdall._workspace.syncing import Syncer, despite_a_purge
from holdall_service.protocol.events import MessageEvent, ReplyEvent
from holdall_service.protocol.messages import Message, MessagePage, NewMessage, Role, RoleFilter
from holdall_service.protocol.projections import Format, LinkedImage, NewProjection, Projection
from holdall_service.protocol.sessions import SessionInfo

Follow = Callable[[int], AsyncGenerator[AnyEvent, None]]
"""The log after a sequence, without end."""

_IMAGES_IN_FLIGHT = 16


class AsyncConversation(ABC):
    """A base of `AsyncSession`."""

    _api: Api
    _route: str
    _syncer: Callable[..., Syncer]

    @abstractmethod
    def log(
        self, *, after: int = 0, follow: bool = False, transport: Transport = "websocket"
    ) -> AsyncGenerator[AnyEvent, None]: ...

    async def send(
        self,
        text: str = "",
        *,
        role: Role = "user",
        attachments: Citable | Iterable[Citable] = (),
        reply_to: MessageId | None = None,
        workflow: str | None = None,
        pin_versions: bool | None = None,
    ) -> Message:
        """Sends a message that cites these files, each at its present version.

        With `pin_versions`, the default for an assistant, an entry is cited at that entry's version.
        `reply_to` is the user's message that an assistant answers: `Conflict` if it already has its answer.
        """
        pinned = role == "assistant" if pin_versions is None else pin_versions
        wanted = checked(
            NewMessage,
            text=text,
            role=role,
            attachments=citations_of(attachments, at_their_versions=pinned),
            reply_to=reply_to and message_id_of(reply_to),
            workflow=workflow,
        )
        return await self._api.post(f"{self._route}/messages", Message, wanted)

    async def message(self, message_id: MessageId) -> Message:
        """One message, with its whole text."""
        return await self._api.get(f"{self._route}/messages/{message_id_of(message_id)}", Message)

    async def erase_message(self, message_id: MessageId) -> None:
        """Erases its text and citations, here and in the session's forks that the token can access."""
        await self._api.delete(f"{self._route}/messages/{message_id_of(message_id)}")

    def messages(
        self,
        *,
        role: RoleFilter = "user",
        after: int = 0,
        follow: bool = False,
        transport: Transport = "websocket",
    ) -> AsyncGenerator[Message, None]:
        """The messages after a sequence, each once and in order. With `follow` it waits for more.

        Only the user's by default, so that a runner never answers a reply. `role="all"` gives both sides.
        """
        log = (lambda cursor: self.log(after=cursor, follow=True, transport=transport)) if follow else None
        return _messages(self._api, self._route, role=role, after=after, follow=log)

    async def prompt(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        messages: Iterable[str | Message] | None = None,
        format: Format = "openai-chat",
        vision: bool | None = None,
        documents: bool = False,
        root: str | None = None,
        limits: Mapping[str, int] | None = None,
    ) -> list[dict[str, Any]]:
        """The conversation (or `messages`) as a model's turns, with its files put read-only in `folder`.

        `vision` adds images as parts, and defaults to HOLDALL_VISION=1. `documents` adds PDFs. `root` is
        the folder's path as the agent sees it, if that differs. `limits` overrides the provider's.
        """
        syncer = self._syncer(Path(folder).absolute())
        given = [messages] if isinstance(messages, str | Message) else messages
        wanted = checked(
            NewProjection,
            message_ids=given and [each if isinstance(each, str) else each.message_id for each in given],
            format=format,
            vision=os.environ.get("HOLDALL_VISION", "").lower() in ("1", "true")
            if vision is None
            else vision,
            documents=documents,
            link_images=True,
            root=root or os.path.normpath(syncer.folder),
            limits=limits,
        )
        return await _prompt(self._api, self._route, syncer, wanted)


async def _messages(
    api: Api, route: str, *, role: RoleFilter, after: int, follow: Follow | None
) -> AsyncGenerator[Message, None]:
    # Taken before the history, so that following it misses nothing and replays few file events.
    cursor = (await api.get(route, SessionInfo)).last_sequence if follow else 0
    has_more = True
    while has_more:
        page = await api.get(f"{route}/messages", MessagePage, {"page": after, "role": role})
        has_more = page.next_page is not None
        for message in page.messages:
            after = message.sequence
            yield message
    if follow:
        async with aclosing(follow(max(after, cursor))) as events:
            async for event in events:
                if isinstance(event, MessageEvent | ReplyEvent) and role in ("all", event.role):
                    yield await api.get(f"{route}/messages/{event.message_id}", Message)


async def _prompt(api: Api, route: str, syncer: Syncer, wanted: NewProjection) -> list[dict[str, Any]]:
    # Limits that are not set take the format's defaults, so they must stay that way.
    body = wanted.model_dump_json(exclude_unset=True).encode()

    async def project() -> list[dict[str, Any]]:
        projection = await api.post(f"{route}/projection", Projection, body)
        await side_by_side(
            _fill_in_images(api, projection),
            syncer.place(projection.workspace_id, projection.files, in_blocks=projection.in_blocks),
        )
        if wanted.format == "bedrock-converse":
            _decode_sources(projection.messages)
        return projection.messages

    return await despite_a_purge(project)


def _decode_sources(turns: list[dict[str, Any]]) -> None:
    """boto3 takes bytes, and would encode base64 a second time."""
    for part in (part for turn in turns for part in turn["content"]):
        if shown := part.get("image") or part.get("document"):
            shown["source"]["bytes"] = base64.b64decode(shown["source"]["bytes"])


async def _fill_in_images(api: Api, projection: Projection) -> None:
    """Downloads each image from the bucket, and puts it into the messages as base64.

    Inside the API's response, an image would cross the network three times, twice as base64.
    """
    slots = asyncio.Semaphore(_IMAGES_IN_FLIGHT)

    async def gone() -> str:
        raise NotFound("A prepared image was removed before it could be fetched. Ask again.")

    async def fill_in(places: list[LinkedImage]) -> None:
        image = places[0]
        stored = RemoteFile(
            name="an image", size=image.offset + image.size, sha256=None, url=image.url, fresh_url=gone
        )
        async with slots:
            data = await fetched(api, stored)
        encoded = base64.b64encode(data[image.offset :]).decode()
        for *parents, field in (each.at for each in places):
            holder: Any = projection.messages
            for step in parents:
                holder = holder[step]
            holder[field] += encoded

    by_url = defaultdict(list)
    for image in projection.images:
        by_url[image.url].append(image)
    await together(map(fill_in, by_url.values()))
