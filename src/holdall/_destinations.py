"""Choosing and writing a download's file, which appears whole or not at all."""

import asyncio
import hashlib
import os
import secrets
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from holdall._errors import LocalFileError, NotFound, local_file
from holdall._locks import CannotLock, open_scratch, release, try_lock
from holdall_service.protocol.names import NOT_ON_WINDOWS, name_on_disk, safe_name

Where = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Destination:
    path: Path
    replace: bool

    @classmethod
    def choose(cls, to: Where, *, offered_name: str, overwrite: bool) -> "Destination":
        """A name from the service stays inside the folder, and replaces a file only with `overwrite`."""
        text = os.fspath(to or ".")
        path = Path(text)
        with local_file("write", path):
            if not (path.is_dir() or text.endswith(("/", os.sep))):
                if path.exists() and not path.is_file():
                    raise LocalFileError(f"Cannot write {path}: it is not a regular file.")
                return cls(Path(os.path.realpath(path)) if path.is_symlink() else path, replace=True)
        name = safe_name(offered_name)
        path /= name_on_disk(NOT_ON_WINDOWS.sub("_", name) if os.name == "nt" else name)
        destination = cls(path, replace=overwrite)
        if not overwrite and os.path.lexists(path):
            raise destination._taken()
        return destination

    @asynccontextmanager
    async def writing(self, *, identity: str) -> AsyncIterator[BinaryIO]:
        """Yields a scratch file, which becomes the destination on success.

        After an interruption it is kept, so the next download of the same `identity` (a hash or ETag)
        resumes.
        """
        with self._by_way_of_scratch(identity) as file:
            yield file
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())

    def put(self, data: bytes) -> None:
        """For one of many small files. As in a pull, it does not wait for the disk."""
        with self._by_way_of_scratch("") as file:
            file.truncate(0)
            file.write(data)
            file.flush()

    @contextmanager
    def _by_way_of_scratch(self, identity: str) -> Iterator[BinaryIO]:
        with local_file("write", self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            scratch = self._scratch(identity)
            try:
                locked = try_lock(scratch)
            except CannotLock:
                locked = None  # It costs only the chance to resume.
            if not locked:
                scratch = self._scratch(secrets.token_hex())
            with locked or open_scratch(scratch) as file:
                try:
                    yield file
                except BaseException as error:
                    # What is gone cannot be resumed, and may have been purged.
                    if isinstance(error, NotFound) or not (locked and file.tell()):
                        release(file, last_step=scratch.unlink)
                    raise
                release(file, last_step=lambda: self._move_in(scratch))

    def _scratch(self, content: str) -> Path:
        key = hashlib.sha256(os.fsencode(self.path.name + content)).hexdigest()[:24]
        return self.path.with_name(f".holdall-{key}.part")

    def _move_in(self, scratch: Path) -> None:
        try:
            if not self.replace:
                # Reserves the name, which another writer may have taken during the download.
                self.path.touch(exist_ok=False)
            elif self.path.is_file():
                scratch.chmod(stat.S_IMODE(self.path.stat().st_mode))
            scratch.replace(self.path)
        except FileExistsError:
            raise self._taken() from None
        finally:
            scratch.unlink(missing_ok=True)

    def _taken(self) -> LocalFileError:
        detail = f"{self.path} exists. Name another file, or pass overwrite=True."
        return LocalFileError(detail, code="file_exists")
