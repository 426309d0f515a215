"""What a folder last pushed or pulled: lines of JSON in `.holdall/`, appended to or replaced whole."""

import asyncio
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from holdall._claims import claim, open_scratch
from holdall._errors import LocalFileError, local_file
from holdall._workspace.disk import Stamp
from holdall_service.protocol.paths import STATE_FOLDER

_FORMAT = 1
_SPARE_RECORDS = 1000


class Known(NamedTuple):
    """A path as the session and the folder last agreed on it."""

    sha256: str | None
    executable: bool
    stamp: list[int] | None
    """While the file has this stamp, it has this hash."""
    sending: str | None = None
    """A change went out and no answer came: the new hash, or "" for a deletion."""

    def vouches_for(self, stamp: Stamp) -> bool:
        return self.stamp == list(stamp) and self.sending is None

    def is_same(self, sha256: str, executable: bool) -> bool:
        return (self.sha256, self.executable, self.sending) == (sha256, executable, None)


class State:
    def __init__(self, root: Path, workspace_id: str) -> None:
        self.files: dict[str, Known] = {}
        self._path = root / STATE_FOLDER / f"workspace-{workspace_id}.jsonl"
        self._records = 0
        self._lock = threading.Lock()
        if not self._load():
            self._rewrite()

    def update(self, changes: Mapping[str, Known | None]) -> None:
        """None forgets a path."""
        if changes:
            with self._lock, local_file("write", self._path), open_scratch(self._path) as file:
                file.seek(0, 2)
                file.write(to_json(changes) + b"\n")
                self._apply(changes)

    def about_to_send(self, hashes: Mapping[str, str]) -> None:
        nothing = Known(None, False, None)
        self.update(
            {path: self.files.get(path, nothing)._replace(sending=each) for path, each in hashes.items()}
        )

    def compact(self) -> None:
        if self._records > 1.5 * len(self.files) + _SPARE_RECORDS:
            self._rewrite()

    def _apply(self, changes: Mapping[str, Any]) -> None:
        self._records += len(changes)
        for path, record in changes.items():
            if record is None:
                self.files.pop(path, None)
            else:
                self.files[path] = Known(*record)

    def _load(self) -> bool:
        """Whether the file is whole. A kill can cut its last line, which nothing has relied on."""
        with local_file("read", self._path), open_scratch(self._path) as file:
            *lines, torn = file.read().split(b"\n")
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            if (stored := from_json(lines[0])["format"]) > _FORMAT:
                raise LocalFileError(f"{self._path} has format {stored}, from a later Holdall. Upgrade.")
            for line in lines[1:]:
                self._apply(from_json(line, cache_strings=False))
            return not torn
        # Knowing nothing is safe: all is sent or compared again, and nothing is deleted.
        self.files.clear()
        return False

    def _rewrite(self) -> None:
        draft = self._path.with_suffix(".new")
        with local_file("write", self._path):
            with open_scratch(draft) as file:
                file.truncate()
                file.write(to_json({"format": _FORMAT}) + b"\n" + to_json(self.files) + b"\n")
            draft.replace(self._path)
        self._records = len(self.files)


@asynccontextmanager
async def exclusive(root: Path) -> AsyncIterator[None]:
    """One push or pull at a time in a folder, whatever the process."""
    folder = root / STATE_FOLDER
    with local_file("use", root):
        folder.mkdir(exist_ok=True)
        if folder.is_symlink():
            raise LocalFileError(f"{folder} is a symbolic link. Remove it.")
        with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
            file.write("*\n")
        while (held := claim(folder / "lock")) is None:
            await asyncio.sleep(0.02)
    with held:
        yield
