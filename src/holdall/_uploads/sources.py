"""What can be uploaded, each as bytes of a known size that can be read again at any offset."""

import asyncio
import hashlib
import io
import os
import stat
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO, Any, Literal, Protocol

from holdall._disk import patching
from holdall._disk.program import Captured
from holdall._disk.reader import Reader
from holdall._errors import FileChanged, InvalidRequest, LimitExceeded, LocalFileError, local_file
from holdall._http import SEND_BYTES
from holdall._tasks import to_thread_uncancelled
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.names import whole_characters

_READ_BYTES = 2 * MIB
_HASH_BYTES = 32 * MIB
# Other file objects may be seekable only by decompressing again from the start.
_CHEAP_TO_SEEK = (io.BytesIO, io.FileIO)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Readable


@dataclass(frozen=True)
class File:
    """A source with its name and other fields. A string is a path; a file object is read from where it is."""

    source: "Source | Content"
    _: KW_ONLY
    name: str | None = None
    mime_type: str | None = None
    description: str | None = None
    extra: dict[str, Any] | None = None
    purpose: Literal["message", "workspace"] | None = None

    def chosen_name(self) -> str:
        own = self.source if isinstance(self.source, str | os.PathLike) else getattr(self.source, "name", 0)
        name = self.name or (Path(own).name if isinstance(own, str | os.PathLike) else None)
        if name is None:
            raise InvalidRequest("Bytes and streams have no name of their own: give one with name=.")
        return whole_characters(name)


class Content:
    """Raises `FileChanged` rather than give bytes from two states of a file."""

    label: str
    size: int
    path: Path | None = None
    """If set, another process can resume the upload, as long as `stamp` is the same."""
    stamp = ""
    outline: patching.Outline | None = None
    _outlined_sha256: str | None = None

    def _read(self, offset: int, size: int) -> bytes:
        raise NotImplementedError

    def changed(self) -> FileChanged:
        return FileChanged(f"{self.label} changed while it was being sent. Upload it again once it is whole.")

    def whole(self) -> bytes:
        return self._exactly(0, self.size)

    async def pieces(self, offset: int, size: int) -> AsyncIterator[bytes]:
        for start in range(offset, offset + size, SEND_BYTES):
            yield await asyncio.to_thread(self._exactly, start, min(SEND_BYTES, offset + size - start))

    def upload_fields(self) -> dict[str, Any]:
        """The fields of a `NewFile` that describe these bytes."""
        return {"size": self.size}

    def compresses(self) -> bool:
        return patching.compresses(self._exactly, self.size)

    def take_outline(self) -> None:
        """Hashes the file in the same pass."""
        digest = hashlib.sha256()

        def hashed() -> Iterator[bytes]:
            for start in range(0, self.size, MIB):
                digest.update(piece := self._exactly(start, min(MIB, self.size - start)))
                yield piece

        self.outline = patching.outline_of(hashed())
        self._outlined_sha256 = digest.hexdigest()

    async def write_patch(self, base: bytes | None, to: str) -> bool:
        """False if the file no longer has the bytes that were outlined."""
        assert self.outline
        return await to_thread_uncancelled(patching.write_patch, self._exactly, self.outline, base, to)

    async def sha256(self) -> str:
        if self._outlined_sha256:
            return self._outlined_sha256
        digest = hashlib.sha256()

        def absorb(first: int) -> None:
            for start in range(first, min(self.size, first + _HASH_BYTES), MIB):
                digest.update(self._exactly(start, min(MIB, self.size - start)))

        # Each hop to a thread costs time, and a long one could not be cancelled.
        for start in range(0, self.size, _HASH_BYTES):
            await asyncio.to_thread(absorb, start)
        return digest.hexdigest()

    def _exactly(self, offset: int, size: int) -> bytes:
        with local_file("read", self.label):
            piece = self._read(offset, size)
        if len(piece) != size:
            raise self.changed()
        return piece


class PathContent(Content):
    """Holds no descriptor between reads, so any number of files can wait their turn."""

    path: Path

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        with local_file("read", path):
            self.path = Path(os.path.realpath(path))
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
                raise LocalFileError(f"Cannot upload {path}: it is {kind}.")
            with self.path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
        self.size = status.st_size
        self.stamp = _stamp(status)

    def _read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            piece = file.read(size)
            if _stamp(os.fstat(file.fileno())) != self.stamp:
                raise self.changed()
        return piece


class CapturedContent(Content):
    """A file as the reader process captured it. It may grow meanwhile: the service checks the hash."""

    def __init__(self, reader: Reader, path: str, captured: Captured) -> None:
        self.label = path
        self.size = captured.stamp.size
        self.captured = captured
        self.outline = captured.outline
        self._reader = reader

    async def write_patch(self, base: bytes | None, to: str) -> bool:
        captured = self.captured._replace(head=b"", outline=self.outline)
        return await asyncio.to_thread(self._reader.write_patch, self.label, captured, base, to)

    async def sha256(self) -> str:
        return self.captured.sha256

    def _read(self, offset: int, size: int) -> bytes:
        captured = self.captured
        if len(captured.head) == self.size:
            return captured.head[offset : offset + size]
        if captured.copy:
            with Path(captured.copy).open("rb") as file:
                file.seek(offset)
                return file.read(size)
        try:
            piece, stamp = self._reader.read(self.label, offset, size)
        except FileNotFoundError:
            raise self.changed() from None
        if stamp != captured.stamp and (stamp.inode != captured.stamp.inode or stamp.size <= self.size):
            raise self.changed()
        return piece


class _OpenContent(Content):
    def __init__(self, file: IO[bytes], label: str) -> None:
        self.label = label
        self._file = file
        self._start = file.tell()
        self.size = max(file.seek(0, os.SEEK_END) - self._start, 0)
        self._lock = threading.Lock()
        self._state = self._current_state()

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(self._start + offset)
            piece = self._file.read(size)
            if self._current_state() != self._state:
                raise self.changed()
        return piece

    def _current_state(self) -> object:
        on_disk = isinstance(getattr(self._file, "raw", self._file), io.FileIO)
        return self._file.seek(0, os.SEEK_END), on_disk and _stamp(os.fstat(self._file.fileno()))


async def content_of(
    file: File,
    *,
    cleanup: ExitStack,
    limit: Callable[[], Awaitable[int]],
    open_here: Container[tuple[int, int]],
) -> Content:
    """A stream is first copied to a temporary file, up to `limit`, because its size must be declared.

    `open_here` has the files on which this process may hold locks, which reading them here would drop.
    """
    source: Any = file.source
    if isinstance(source, Content):
        return source
    if isinstance(source, str | os.PathLike):
        with local_file("read", source):
            status = Path(source).stat()
        if (status.st_dev, status.st_ino) in open_here and stat.S_ISREG(status.st_mode):
            return await _captured(Path(os.path.realpath(source)), cleanup)
        content = PathContent(Path(source))
        if content.size:
            return content
        # Files under /proc report a size of 0, whatever they hold.
        with local_file("read", source):
            source = content.path.read_bytes()
    name = file.chosen_name()
    if isinstance(source, bytes | bytearray | memoryview):
        return _OpenContent(io.BytesIO(source), name)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read") or getattr(source, "closed", False):
        raise InvalidRequest(f"Cannot upload {name}: give a path, bytes, or a file open in binary mode.")
    with local_file("read", name):
        if isinstance(getattr(source, "raw", source), _CHEAP_TO_SEEK) and source.seekable():
            return _OpenContent(source, name)
        copy = cleanup.enter_context(tempfile.SpooledTemporaryFile(_READ_BYTES))  # noqa: SIM115
        most = await limit()
        while piece := await asyncio.to_thread(source.read, _READ_BYTES):
            if copy.tell() + len(piece) > most:
                raise LimitExceeded(
                    f"{name} is past the limit file_bytes, which is {most:,}.", limit="file_bytes"
                )
            await asyncio.to_thread(copy.write, piece)
        copy.seek(0)
        return _OpenContent(copy, name)


async def _captured(path: Path, cleanup: ExitStack) -> Content:
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    reader = cleanup.enter_context(closing(Reader(path.parent, scratch)))
    [captured] = await asyncio.to_thread(reader.capture, [path.name], clock=0)
    with local_file("read", path):
        if isinstance(captured, OSError):
            raise captured
    return CapturedContent(reader, path.name, captured)


def _stamp(status: os.stat_result) -> str:
    # The change time shows a rewrite that put the modification time back.
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
