"""Locking a workspace's folder for one push or pull, and giving access to its files and its state."""

import asyncio
import errno
import os
import re
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from holdall._disk.reader import Reader
from holdall._disk.root import Root
from holdall._errors import LocalFileError, UnexpectedAnswer, local_file
from holdall._locks import try_lock
from holdall._workspace.state import Known, State, mode_of
from holdall_service.protocol.paths import STATE_FOLDER

_LONGEST_TICK_SECONDS = 0.05


class Local:
    """A locked folder: `root` reaches its paths and `reader` reads its files. `load_state` sets `state`."""

    state: State

    def __init__(self, folder: Path, root: Root, reader: Reader) -> None:
        self.folder = folder
        self.root = root
        self.reader = reader

    def load_state(self, workspace_id: str) -> None:
        """Also records what a killed pull had done: a draft that is gone was renamed into place."""
        if not re.fullmatch("[0-9a-f]{32}", workspace_id):
            raise UnexpectedAnswer("The service gave a malformed workspace id.")
        self._workspace_id = workspace_id
        with local_file("read", self.folder):
            self.state = state = State(self.root, workspace_id)
            done = {
                path: known for path, (draft, known) in state.arriving.items() if self._arrived(path, draft)
            }
        state.update(files=done, arriving=dict.fromkeys(state.arriving))

    def differing(self) -> set[str]:
        """The known paths that may not be on disk as their records say. It costs one `stat` for each."""
        files = self.state.files
        stamps = {path: known.stamp for path, known in files.items()}
        with local_file("read", self.folder):
            changed = self.root.changed(stamps)
        return {path for path in changed if not self._is_folder_as_known(path, files[path])}

    def _is_folder_as_known(self, path: str, known: Known) -> bool:
        """A folder's record has no stamp, since what is in the folder does not count."""
        with suppress(OSError):
            if known.type == "folder" and (stamp := self.root.stamp(path)):
                return stamp.is_folder and mode_of(stamp, known) == known.mode
        return False

    def uploads_of_other_sessions(self) -> set[str]:
        """What pulls of other sessions put in this folder. It may be another customer's."""
        names = (
            each.stem.removeprefix("workspace-")
            for each in (self.folder / STATE_FOLDER).glob("workspace-*.jsonl")
        )
        states = (State(self.root, each) for each in names if each != self._workspace_id)
        return {path for state in states for path, known in state.files.items() if known.type == "upload"}

    def _arrived(self, path: str, draft: str | None) -> bool:
        if draft is None:
            return not self.root.stamp(path)
        return bool(self.root.stamp(draft.rpartition("/")[0])) and not self.root.stamp(draft)

    def clock(self) -> int:
        """The time by the folder's file system, whose clock may tick coarsely or be another machine's.

        Waits for the next tick, so that `Stamp.settled_by` is true of what was written before this call.
        """
        marker = self.folder / STATE_FOLDER / "clock"

        def read() -> int:
            marker.unlink(missing_ok=True)
            with marker.open("xb") as file:
                return os.fstat(file.fileno()).st_mtime_ns

        with local_file("write", marker):
            first, deadline = read(), time.monotonic() + _LONGEST_TICK_SECONDS
            while (now := read()) == first and time.monotonic() < deadline:
                time.sleep(0.001)
        return now

    def read_settings(self, path: str) -> bytes | None:
        """An ignore file's bytes, or None if no regular file is there."""
        stamp = self.root.stamp(path)
        if stamp and stamp.is_link:
            # Ignoring the file would publish what it is meant to exclude.
            raise OSError(errno.ELOOP, "it is a symbolic link, and none is followed. Put a copy in its place")
        if not (stamp and stamp.is_file):
            return None
        with self.root.opened(path) as (descriptor, _), open(descriptor, "rb", closefd=False) as file:
            return file.read()


@asynccontextmanager
async def locked(folder: Path) -> AsyncIterator[Local]:
    """Locks the folder, so that only one push or pull runs in it at a time, across processes."""
    state_folder = folder / STATE_FOLDER
    with local_file("use", folder):
        state_folder.mkdir(exist_ok=True)
        if state_folder.is_symlink():
            raise LocalFileError(f"{state_folder} is a symbolic link. Remove it.")
        with suppress(FileExistsError), (state_folder / ".gitignore").open("x") as file:
            file.write("*\n")
        while (lock := try_lock(state_folder / "lock")) is None:
            await asyncio.sleep(0.02)
    copies = state_folder / "copies"
    with lock:
        remove_scratch(copies)
        try:
            with closing(Root(str(folder))) as root, closing(Reader(folder, copies)) as reader:
                yield Local(folder, root, reader)
        finally:
            remove_scratch(copies)


def remove_scratch(path: Path) -> None:
    with suppress(OSError):
        path.unlink() if path.is_symlink() else shutil.rmtree(path, ignore_errors=True)
