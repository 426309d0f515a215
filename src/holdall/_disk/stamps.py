"""Telling whether a file has changed, without reading it."""

import errno
import os
import stat
import sys
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

if sys.platform == "linux":
    import fcntl
    import signal

IS_POSIX = os.name != "nt"

# On Windows a listing has no inode, and the other time is that of creation.
stamp_fields: Callable[[os.stat_result], tuple[int, ...]] = (
    attrgetter("st_size", "st_mode", "st_ino", "st_mtime_ns", "st_ctime_ns")
    if IS_POSIX
    else lambda status: (status.st_size, status.st_mode, 0, status.st_mtime_ns, status.st_mtime_ns)
)


class Stamp(NamedTuple):
    """The fields of a file's `stat` that change whenever the file does.

    `modified` is its mtime and `changed` its ctime, in nanoseconds. The ctime shows a rewrite that put the
    mtime back.
    """

    size: int
    mode: int
    inode: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return tuple.__new__(cls, stamp_fields(status))

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    def settled_by(self, clock: int) -> bool:
        """Whether it last changed before `clock`. If not, a write in the same tick could keep its stamp."""
        return self.changed < clock


def has_a_writer(descriptor: int) -> bool | None:
    """Whether any process has the file open or mapped for writing. None if the system does not tell.

    Linux refuses a read lease on such a file.
    """
    if sys.platform != "linux":
        return None
    try:
        # If a writer opened the file during the lease, the default signal would kill this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    return False
