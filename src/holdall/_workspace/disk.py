"""A workspace's files on disk. No link is followed, and nothing but a regular file is opened."""

import errno
import hashlib
import io
import os
import signal
import stat
import sys
import time
from pathlib import Path
from typing import NamedTuple

from holdall._workspace.reports import Skipped
from holdall._workspace.rules import VIRTUAL_ENVIRONMENT, Rules
from holdall_service.protocol.paths import STATE_FOLDER, unwritable_because

if sys.platform == "linux":
    import fcntl

_READ_FLAGS = os.O_RDONLY | sum(getattr(os, each, 0) for each in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
_LONGEST_TICK_SECONDS = 0.05
HAS_EXECUTABLE_BIT = os.name != "nt"


class Stamp(NamedTuple):
    """Changes whenever a file does. The change time shows a rewrite that put the modification time back."""

    size: int
    mode: int
    inode: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        inode = status.st_ino if HAS_EXECUTABLE_BIT else 0  # A listing has none on Windows.
        return tuple.__new__(
            cls, (status.st_size, status.st_mode, inode, status.st_mtime_ns, status.st_ctime_ns)
        )

    @property
    def executable(self) -> bool:
        return HAS_EXECUTABLE_BIT and bool(self.mode & stat.S_IXUSR)

    def settled_by(self, clock: int) -> bool:
        """A file written in the clock's current tick could be written again and keep its stamp."""
        return (self.changed if HAS_EXECUTABLE_BIT else self.modified) < clock


class Scan(NamedTuple):
    files: dict[str, Stamp]
    skipped: list[Skipped]
    clock: int


def file_system_clock(root: Path) -> int:
    """The time by the folder's own clock, which may tick coarsely or be another machine's.

    Waits for the next tick, so that what was written before this call counts as settled.
    """
    marker = root / STATE_FOLDER / "clock"

    def read() -> int:
        marker.unlink(missing_ok=True)
        with marker.open("xb") as file:
            return os.fstat(file.fileno()).st_mtime_ns

    first, deadline = read(), time.monotonic() + _LONGEST_TICK_SECONDS
    while (now := read()) == first and time.monotonic() < deadline:
        time.sleep(0.001)
    return now


def scan(root: Path, rules: Rules, clock: int) -> Scan:
    found = Scan({}, [], clock)
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(f"{root}/{folder}") as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            if not folder:
                raise
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                found.skipped.append(Skipped(folder[:-1], unreadable(error)))
            continue
        if not folder:
            entries.pop(STATE_FOLDER, None)
        elif not _ENVIRONMENT_MARKERS.isdisjoint(entries) and not rules.asks_for(
            folder[:-1], is_folder=True, despite=VIRTUAL_ENVIRONMENT
        ):
            found.skipped.append(Skipped(folder[:-1], VIRTUAL_ENVIRONMENT))
            continue
        for name, entry in entries.items():
            path = folder + name
            try:
                is_folder = entry.is_dir(follow_symlinks=False)
                reason = rules.reason_to_skip(path, name, is_folder)
                if not reason and entry.is_file(follow_symlinks=False):
                    found.files[path] = Stamp.of(entry.stat(follow_symlinks=False))
                elif reason := reason or _reason_to_pass_by(entry, path, is_folder=is_folder):
                    found.skipped.append(Skipped(path, reason))
                else:
                    folders.append(f"{path}/")
            except FileNotFoundError:
                continue
            except OSError as error:
                found.skipped.append(Skipped(path, unreadable(error)))
    found.skipped.sort()
    return found


def open_regular(path: str | Path) -> tuple[io.FileIO, Stamp]:
    """The stamp is from before any read, so a write during the read shows at the next look."""
    descriptor = os.open(path, _READ_FLAGS)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file")
    stamp = Stamp.of(status)
    return io.FileIO(descriptor), stamp._replace(changed=sys.maxsize) if _has_a_writer(descriptor) else stamp


def _has_a_writer(descriptor: int) -> bool:
    """A write through a memory map can leave a file's times alone, so such a file's stamp never settles.

    Linux refuses a read lease on a file that is open or mapped for writing.
    """
    if sys.platform != "linux":
        return False
    try:
        # Were a writer to come in this instant, the default signal would end the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False


def sha256_of(file: io.FileIO) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def unreadable(error: OSError) -> str:
    return f"cannot be read: {error.strerror}"


def _reason_to_pass_by(entry: os.DirEntry[str], path: str, *, is_folder: bool) -> str | None:
    if is_folder:
        return unwritable_because(path) if path == entry.name else None
    return "a symbolic link" if entry.is_symlink() else "not a regular file"
