"""Everything that can be done with one session."""

import asyncio
import io
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any, Literal

from holdall import _archives, _copies
from holdall._archives import OnBuild
from holdall._arguments import (
    At,
    FileId,
    checked_id,
    id_of,
    ids_of,
    patterns,
    point_or_now,
    words,
)
from holdall._blocks import in_blocks
from holdall._destinations import Destination, Where
from holdall._downloads import RemoteFile, fetched, saved
from holdall._errors import InvalidRequest
from holdall._events import AnyEvent, LogReader, Transport
from holdall._files import AsyncFiles
from holdall._history import AsyncHistory
from holdall._http import Api, Query, checked
from holdall._messages import AsyncConversation
from holdall._progress import OnProgress
from holdall._sharing import AsyncSharing
from holdall._uploads.resume_notes import ResumeNotes
from holdall._uploads.sources import File, Source
from holdall._uploads.uploader import Uploader
from holdall._workspace.registering import Publisher
from holdall._workspace.syncing import Syncer
from holdall._workspace.workspace import NODE_TYPES, AsyncWorkspace
from holdall_service.protocol.archives import Archive
from holdall_service.protocol.attachments import Attachment, Kind, Listing, Meta, Version, Versions
from holdall_service.protocol.errors import Code
from holdall_service.protocol.events import ArtifactEvent
from holdall_service.protocol.filters import FileFilter
from holdall_service.protocol.history import NewFork
from holdall_service.protocol.names import SESSION_ID, safe_name
from holdall_service.protocol.projections import Thumbnail
from holdall_service.protocol.sessions import Erasure, SessionChange, SessionInfo
from holdall_service.protocol.uploads import PendingUpload, PendingUploads, Upload
from holdall_service.protocol.workspaces import ChangeResult


class AsyncSession(AsyncConversation, AsyncHistory, AsyncSharing):
    """Get one from `AsyncHoldall.create_session` or `AsyncHoldall.session`."""

    def __init__(
        self,
        api: Api,
        session_id: str,
        *,
        notes: ResumeNotes,
        slots: asyncio.Semaphore,
        sibling: Callable[[str], "AsyncSession"],
    ) -> None:
        if not SESSION_ID.fullmatch(session_id):
            detail = f"{session_id[:140]!r} is not a session id: use 1 to 128 letters, digits, _ or -."
            raise InvalidRequest(detail, code=Code.INVALID_SESSION_ID.value)
        self.id = session_id
        self._api = api
        self._route = f"/api/sessions/{session_id}"
        self._archives_route = f"{self._route}/archives"
        self._workspace_route = f"{self._route}/workspace"
        self._uploader = Uploader(api, session_id, notes=notes, slots=slots)
        self._syncer = partial(Syncer, api, self._workspace_route, self._uploader)
        self._sibling = sibling
        self.files = AsyncFiles(api, self._route, self._uploader)

    def __repr__(self) -> str:
        return f"AsyncSession({self.id!r})"

    async def info(self) -> SessionInfo:
        """The session's state, counts, limits and last sequence."""
        return await self._api.get(self._route, SessionInfo)

    async def update(
        self,
        *,
        title: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        limits: Mapping[str, int | None] | None = None,
    ) -> SessionInfo:
        """Changes what is given. `metadata` is replaced whole, and "" or {} removes a title or metadata.

        Only the limits that are named change, and None gives one the stack's value.
        """
        fields = {"title": title, "metadata": metadata, "limits": limits}
        wanted = checked(SessionChange, **{name: each for name, each in fields.items() if each is not None})
        return await self._api.patch(self._route, SessionInfo, wanted)

    async def close(self) -> SessionInfo:
        """Refuses new files from now on. Reads and purges go on."""
        return await self._api.post(f"{self._route}/close", SessionInfo)

    async def delete(self) -> None:
        """Erases the session and all its files. Its id cannot be used again."""
        await self._api.delete(self._route)

    async def erasure(self) -> Erasure:
        """How far the erasure of a deleted session has come."""
        return await self._api.get(f"{self._route}/erasure", Erasure)

    async def fork(
        self, at: At | None = None, session_id: str | None = None, history: bool = False
    ) -> "AsyncSession":
        """An independent session with the files, uploads and messages up to a point, by default now.

        Paths and ids stay the same. `history` also takes earlier versions and deleted files.
        """
        wanted = checked(NewFork, at=point_or_now(at), session_id=session_id, history=history)
        return self._sibling((await self._api.post(f"{self._route}/forks", SessionInfo, wanted)).session_id)

    async def upload(
        self,
        source: Source,
        *,
        name: str | None = None,
        mime_type: str | None = None,
        description: str | None = None,
        extra: dict[str, Any] | None = None,
        purpose: Literal["message"] | None = None,
        progress: OnProgress | None = None,
    ) -> Attachment:
        """Stores a path, bytes or a binary file object, and returns once the service has verified it.

        Bytes that the session already has are not sent. An interrupted upload of a path continues when
        the same call is made again, by any process.
        """
        file = File(
            source, name=name, mime_type=mime_type, description=description, extra=extra, purpose=purpose
        )
        return await self._uploader.upload_one(file, progress)

    async def upload_many(
        self, sources: Iterable[Source | File], *, progress: OnProgress | None = None
    ) -> list[Attachment]:
        """Like `upload`, in parallel and in order. Raises `PartlyUploaded` if only some are stored."""
        if isinstance(sources, str | bytes | os.PathLike | io.IOBase):
            raise InvalidRequest("upload_many takes a list of files. For one, use upload.")
        # The caller's iterator may walk a disk, or use the blocking client.
        listed = await asyncio.to_thread(list, sources)
        files = [source if isinstance(source, File) else File(source) for source in listed]
        return await self._uploader.upload(files, progress)

    async def pending_uploads(self) -> list[PendingUpload]:
        """The uploads that are begun and not finished, by any client. They count against the quota."""
        return (await self._api.get(self._uploader.route, PendingUploads)).uploads

    async def upload_status(self, upload_id: str) -> Upload:
        """An upload's state, with fresh URLs for the parts that are missing."""
        return await self._api.get(f"{self._uploader.route}/{checked_id(upload_id, 'upload')}", Upload)

    async def cancel_upload(self, upload_id: str) -> None:
        """Gives up an unfinished upload, and frees its quota."""
        await self._api.delete(f"{self._uploader.route}/{checked_id(upload_id, 'upload')}")

    async def copy_from(self, session_id: str, attachment_ids: Iterable[FileId]) -> list[Attachment]:
        """Copies files from another of the tenant's sessions, inside the bucket. Copies have new ids."""
        ids = await asyncio.to_thread(ids_of, attachment_ids)
        return await _copies.copy(self._api, self._route, from_session=session_id, ids=ids)

    def workspace(
        self,
        folder: str | os.PathLike[str],
        *,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        gitignore: bool = False,
        node_types: Iterable[str] = NODE_TYPES,
    ) -> AsyncWorkspace:
        """Ties a folder to the session. Makes no request.

        `include` and `exclude` are gitignore patterns, on top of the defaults and `.holdallignore`.
        `gitignore` skips what `.gitignore` files name. `node_types` are those that `before_node` acts on.
        """
        syncer = self._syncer(
            Path(folder).absolute(), include=patterns(include), exclude=patterns(exclude), gitignore=gitignore
        )
        return AsyncWorkspace(syncer, node_types=words(node_types))

    async def register(
        self,
        source: Source,
        *,
        path: str | None = None,
        name: str | None = None,
        kind: Kind | None = None,
        description: str | None = None,
        node_id: str | None = None,
        executable: bool = False,
    ) -> ChangeResult:
        """Publishes a file, bytes or a stream as a workspace file. `path` defaults to its name."""
        path = path or safe_name(File(source, name=name).chosen_name())
        declared = {
            "path": path,
            "executable": executable,
            "name": name,
            "kind": kind,
            "description": description,
        }
        publisher = Publisher(self._api, self._workspace_route, self._uploader, node_id)
        return (await publisher.one(source, declared)).changes[0]

    async def listing(self) -> Listing:
        """Every file's record by id. The events after its `cursor` bring it up to date."""
        return await self._api.get(f"/api/uploads/{self.id}", Listing)

    async def meta(self, attachment_id: FileId, *, version: int | None = None, inline: bool = False) -> Meta:
        """A file's metadata and a short-lived link. `inline` adds a data URI for files up to 20 MiB."""
        query: Query = {"mode": "meta", "version": version, "inline": inline}
        return await self._api.get(self._artifact(attachment_id), Meta, query)

    async def thumbnail(
        self, attachment_id: FileId, *, size: Literal[128, 512, 1024] = 512, version: int | None = None
    ) -> str:
        """A short-lived link to a small copy of an image. `size` is its longest side, in pixels."""
        query: Query = {"size": size, "version": version}
        return (await self._api.get(f"{self._artifact(attachment_id)}/thumbnail", Thumbnail, query)).url

    async def versions(self, attachment_id: FileId) -> list[Version]:
        """A file's history, oldest first."""
        return (await self._api.get(f"{self._artifact(attachment_id)}/versions", Versions)).versions

    async def purge(self, attachment_id: FileId) -> None:
        """Erases every version of a file."""
        await self._api.delete(self._artifact(attachment_id))

    async def read(self, attachment_id: FileId, *, version: int | None = None) -> bytes:
        """A file's bytes, checked against their hash."""
        return await fetched(self._api, await self._stored(attachment_id, version))

    async def download(
        self,
        attachment_id: FileId,
        to: Where = None,
        *,
        version: int | None = None,
        overwrite: bool = False,
        progress: OnProgress | None = None,
    ) -> Path:
        """Saves a file, checked against its hash, and returns its path. An interrupted download continues.

        `to` is a file, which is replaced, or a folder (the current one by default). In a folder the file
        takes its stored name, and replaces another only with `overwrite`.
        """
        stored = await self._stored(attachment_id, version)
        destination = Destination.choose(to, offered_name=stored.name, overwrite=overwrite)
        return await saved(self._api, stored, destination, progress, identity=stored.sha256 or "")

    async def events(
        self,
        *,
        after: int = 0,
        follow: bool = False,
        transport: Transport = "websocket",
        include_mime: Iterable[str] = (),
        include_ext: Iterable[str] = (),
        max_size: int | None = None,
    ) -> AsyncGenerator[ArtifactEvent, None]:
        """The file events after a sequence, each once and in order.

        Ends when it has caught up. With `follow` it waits for more, and outlasts any outage.
        """
        types, extensions = words(include_mime), words(include_ext)
        wanted = FileFilter(include_mime=types, include_ext=extensions, max_size=max_size)
        query: Query = {
            "include_mime": ",".join(types) or None,
            "include_ext": ",".join(extensions) or None,
            "max_size": max_size,
        }
        reader = LogReader(
            self._api, self.id, route=f"{self._route}/artifact-events", query=query, after=after
        )
        async with aclosing(reader.read(follow=follow, transport=transport)) as events:
            async for event in events:
                if isinstance(event, ArtifactEvent) and wanted.shows(event):
                    yield event

    def log(
        self, *, after: int = 0, follow: bool = False, transport: Transport = "websocket"
    ) -> AsyncGenerator[AnyEvent, None]:
        """Like `events`, with every type of event. A type newer than this client is an `UnknownEvent`."""
        reader = LogReader(self._api, self.id, route=f"{self._route}/events", query={}, after=after)
        return reader.read(follow=follow, transport=transport)

    async def archive(
        self,
        *,
        include_ext: Iterable[str] = (),
        include_mime: Iterable[str] = (),
        prefix: str = "",
        at: At | None = None,
        on_build: OnBuild | None = None,
    ) -> Archive:
        """Zips the session, now or at a point, and returns the ready archive with a short-lived link."""
        wanted = _archives.asking_for(
            include_ext=include_ext, include_mime=include_mime, prefix=prefix, at=at
        )
        return await _archives.built(self._api, self._archives_route, wanted, on_build)

    async def download_archive(
        self,
        to: Where = None,
        *,
        include_ext: Iterable[str] = (),
        include_mime: Iterable[str] = (),
        prefix: str = "",
        at: At | None = None,
        overwrite: bool = False,
        on_build: OnBuild | None = None,
        progress: OnProgress | None = None,
    ) -> Path:
        """Saves the session as one zip, `session_<id>.zip` by default. `to` is as in `download`.

        An interrupted download continues, as long as the session's files have not changed.
        """
        destination = Destination.choose(to, offered_name=f"session_{self.id}.zip", overwrite=overwrite)
        wanted = _archives.asking_for(
            include_ext=include_ext, include_mime=include_mime, prefix=prefix, at=at
        )
        return await _archives.downloaded(
            self._api, self._archives_route, wanted, destination, on_build=on_build, progress=progress
        )

    async def _stored(self, attachment_id: FileId, version: int | None) -> RemoteFile:
        meta = await self.meta(attachment_id, version=version)

        async def fresh_url() -> str:
            return (await self.meta(attachment_id, version=meta.version)).url

        return RemoteFile(
            name=meta.name,
            size=meta.size,
            sha256=meta.sha256,
            url=meta.url,
            fresh_url=fresh_url,
            in_blocks=in_blocks(self._api, self._workspace_route, meta.blocks),
        )

    def _artifact(self, attachment_id: FileId) -> str:
        return f"{self._route}/artifacts/{checked_id(id_of(attachment_id), 'attachment')}"
