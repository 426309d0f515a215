"""Resume notes: a small file for each large upload under way, so that a later process can finish it."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel, ValidationError

from holdall._locks import release, try_lock

logger = logging.getLogger("holdall")


class Unfinished(BaseModel):
    """What a note holds: the upload's id, and the stamp that its file had when it began."""

    format: Literal[1] = 1
    upload_id: str
    stamp: str


class Note:
    """Locked by one upload at a time. If it cannot be written, only the chance to resume is lost."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file

    def read(self) -> Unfinished | None:
        try:
            self._file.seek(0)
            return Unfinished.model_validate_json(self._file.read())
        except (OSError, ValidationError):
            return None

    def write(self, unfinished: Unfinished) -> None:
        with suppress(OSError):
            self._file.seek(0)
            self._file.truncate()
            self._file.write(unfinished.model_dump_json().encode())
            self._file.flush()

    def discard(self) -> None:
        if not self._file.closed:
            with suppress(OSError):
                release(self._file, last_step=self._path.unlink)

    def close(self) -> None:
        """Unlocks the note. It is kept only if it names an upload."""
        if not self._file.closed and self.read():
            self._file.close()
        self.discard()


class ResumeNotes:
    def __init__(self, cache_dir: str | os.PathLike[str] | None) -> None:
        shared = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        folder = cache_dir or os.environ.get("HOLDALL_CACHE_DIR") or shared / "holdall"
        self._folder = Path(folder).absolute() / "uploads"

    def note(self, *identity: str) -> Note | None:
        """None if the same upload is running elsewhere, or the folder cannot be written."""
        path = self._folder / hashlib.sha256(ascii(identity).encode()).hexdigest()
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = try_lock(path)
        except OSError as error:
            logger.info("This upload cannot be resumed by another process: %s", error)
            return None
        return Note(path, file) if file else None
