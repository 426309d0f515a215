"""A session as a Pydantic AI workspace: files and no shell."""

import asyncio
import errno
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from holdall import AsyncFiles, AsyncSession, Conflict, Entry, Files, HoldallError, Session
from holdall.integrations._errors import os_error, require_whole

try:
    from pydantic_ai.workspaces import (
        FileEntry,
        WorkspaceReadOnlyError,
        WorkspaceRef,
        WorkspaceUnavailableError,
    )
except ImportError as error:
    raise ImportError(
        "Install Holdall's pydantic-ai extra: pip install '.[pydantic-ai]' in its folder."
    ) from error

_MOST_LINKS = 16
_ERRORS: dict[str, type[Exception]] = {
    "session_not_found": WorkspaceUnavailableError,
    "session_closed": WorkspaceReadOnlyError,
    "forbidden": WorkspaceReadOnlyError,
    "invalid_path": ValueError,
    "limit_exceeded": OSError,
    "overtaken": OSError,
}


class HoldallWorkspace:
    """Pass it to an agent's run as `workspace=`. The session's top is `/`, the working directory."""

    def __init__(self, session: Session | AsyncSession) -> None:
        if isinstance(session, AsyncSession):
            self._files = session.files
        elif isinstance(session, Session):
            self._files = cast(AsyncFiles, _InThreads(session.files))
        else:
            raise TypeError(f"HoldallWorkspace takes a Session or an AsyncSession, not {session!r:.100}.")
        self._session_id = session.id
        self._is_attached = False

    @property
    def ref(self) -> WorkspaceRef | None:
        """Its `id` is the session's. None until an operation has reached the session."""
        return WorkspaceRef(provider="holdall", id=self._session_id) if self._is_attached else None

    async def working_dir(self) -> str:
        if not self._is_attached:
            await self.stat("/")
        return "/"

    async def read_bytes(self, path: str) -> bytes:
        with self._errors(path, conflict=errno.EISDIR):
            return await self._files.read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            # The client would take a str for a local path, and publish that file.
            raise TypeError(f"write_bytes takes bytes, not {type(data).__name__}.")
        with self._errors(path):
            try:
                await self._files.write(await self._plain(path), bytes(data))
            except Conflict:
                if (entry := await self._find(path, follow=True)) and entry.type == "folder":
                    raise os_error(errno.EISDIR, path) from None
                raise

    async def stat(self, path: str) -> FileEntry:
        with self._errors(path):
            return _described(path, await self._files.stat(path, follow=True))

    async def exists(self, path: str) -> bool:
        return await self._find(path, follow=True) is not None

    async def list_dir(self, path: str) -> list[FileEntry]:
        with self._errors(path):
            entries = await self._files.list(path)
        listed = []
        for entry in entries:
            target = await self._find(entry.path, follow=True) if entry.type == "link" else None
            listed.append(_described(posixpath.join(path, posixpath.basename(entry.path)), target or entry))
        return listed

    async def make_dir(self, path: str) -> None:
        with self._errors(path):
            try:
                await self._files.mkdir(await self._plain(path))
            except Conflict:
                if await self.exists(path):
                    raise os_error(errno.EEXIST, path) from None
                raise

    async def remove(self, path: str) -> None:
        if (path := posixpath.normpath(path)).strip("/") in ("", "."):
            raise ValueError("Cannot remove the working directory.")
        with self._errors(path):
            require_whole(await self._files.delete(path))
        await self._keep_folder_of(path)

    async def move(self, src: str, dst: str) -> None:
        with self._errors(f"{src} -> {dst}"):
            require_whole(await self._files.move(*map(posixpath.normpath, (src, dst))))
        await self._keep_folder_of(posixpath.normpath(src))

    async def copy(self, src: str, dst: str) -> None:
        with self._errors(f"{src} -> {dst}"):
            require_whole(await self._files.copy(*map(posixpath.normpath, (src, dst))))

    async def realpath(self, path: str) -> str:
        real, names, links = "/", path.split("/"), 0
        while names:
            name = names.pop(0)
            real = posixpath.normpath(posixpath.join(real, name))
            if name in ("", ".", ".."):
                continue
            entry = await self._find(real, follow=False)
            if entry is None and ".." not in names:
                return posixpath.normpath(posixpath.join(real, *names))
            if entry and entry.target:
                if (links := links + 1) > _MOST_LINKS:
                    raise os_error(errno.ELOOP, path)
                real, names = posixpath.dirname(real), entry.target.split("/") + names
        return real

    async def _plain(self, path: str) -> str:
        """The client refuses `..`, which after a link depends on where that leads."""
        return await self.realpath(path) if ".." in path.split("/") else path

    async def _keep_folder_of(self, path: str) -> None:
        """A folder that was never made by name goes with its last file, unlike one on a disk."""
        if (folder := posixpath.dirname(path)) != "/" and not await self.exists(folder):
            with self._errors(folder):
                await self._files.mkdir(folder)

    async def _find(self, path: str, *, follow: bool) -> Entry | None:
        with self._errors(path):
            try:
                return await self._files.stat(path, follow=follow)
            except HoldallError as error:
                if error.code not in ("path_not_found", "invalid_path"):
                    raise
        return None

    @contextmanager
    def _errors(self, path: str, *, conflict: int = errno.ENOTDIR) -> Iterator[None]:
        """Raises what Pydantic AI expects. An outage passes as it is, so that a durable run retries it."""
        try:
            yield
        except HoldallError as error:
            if number := {"path_not_found": errno.ENOENT, "path_conflict": conflict}.get(error.code):
                raise os_error(number, path) from error
            if kind := _ERRORS.get(error.code):
                raise kind(error.detail) from error
            raise
        self._is_attached = True


class _InThreads:
    """The blocking client's methods, made awaitable."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def __getattr__(self, name: str) -> object:
        return partial(asyncio.to_thread, getattr(self._files, name))


def _described(path: str, entry: Entry) -> FileEntry:
    size = entry.size if entry.type == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=entry.type == "folder", size=size)
