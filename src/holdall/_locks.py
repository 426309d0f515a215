"""Exclusive file locks, which the system frees if their process is killed.

Some network and FUSE file systems have no locks. There, a stand-in file on this machine is locked instead.
"""

import io
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt

    _FLAGS = os.O_BINARY
    _STAND_INS = Path(tempfile.gettempdir())

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _FLAGS = os.O_NOFOLLOW
    # Not TMPDIR, which may differ between two processes that must exclude each other.
    _STAND_INS = Path("/tmp")

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


_MOST_ATTEMPTS = 20


class CannotLock(OSError):
    """No lock can be had for this file, so waiting would not help."""


class _LockableFile(io.BufferedRandom):
    def __init__(self, path: Path) -> None:
        self.stand_in = ExitStack()
        super().__init__(io.FileIO(_open(path), "r+"))

    def close(self) -> None:
        try:
            super().close()
        finally:
            # A stand-in that cannot be removed does no harm, since it is free once it is closed.
            with suppress(OSError):
                self.stand_in.close()


def open_scratch(path: Path) -> BinaryIO:
    """Opens or creates the file with its content kept, and never through a symbolic link."""
    return os.fdopen(_open(path), "r+b")


def try_lock(path: Path) -> BinaryIO | None:
    """The open file, locked until it is closed. None only if someone else holds the lock."""
    return _lock_or_clean_up(path, _lock_it_or_a_stand_in)


def release(file: BinaryIO, *, last_step: Callable[[], object]) -> None:
    """Runs `last_step`, which moves or removes the file, before anyone else can lock it. Closes the file."""
    with file:
        if sys.platform == "win32":
            file.close()  # Windows does neither to an open file.
        last_step()


def _open(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | _FLAGS, 0o666)


def _lock_or_clean_up(path: Path, lock: Callable[[_LockableFile, Path], bool]) -> BinaryIO | None:
    """If locking raises, a file that this call created is removed again."""
    is_new = not os.path.lexists(path)
    try:
        return _open_locked(path, lock)
    except OSError:
        if is_new:
            with suppress(OSError):
                path.unlink()
        raise


def _open_locked(path: Path, lock: Callable[[_LockableFile, Path], bool]) -> BinaryIO | None:
    for _ in range(_MOST_ATTEMPTS):
        with ExitStack() as unless_held:
            file = unless_held.enter_context(_LockableFile(path))
            if not lock(file, path):
                return None
            # Its last holder may have moved it between the opening and the locking.
            if _is_at(file, path):
                unless_held.pop_all()
                return file
    raise CannotLock(f"{path} cannot be locked, since its inode number keeps changing")


def _lock_it(file: BinaryIO, path: Path) -> bool:
    """False if another holds the lock. Raises if the file system has no locks."""
    try:
        _lock(file)
    except BlockingIOError:
        return False
    except PermissionError:
        # Windows and SMB raise this for a held lock, and others for every lock. Locking a new file tells
        # which.
        with tempfile.TemporaryFile(dir=path.parent) as unheld:
            _lock(unheld)
        return False
    return True


def _lock_it_or_a_stand_in(file: _LockableFile, path: Path) -> bool:
    try:
        return _lock_it(file, path)
    except OSError:
        identity = os.fstat(file.fileno())
    stand_in = _STAND_INS / f"holdall-{identity.st_dev}-{identity.st_ino}.lock"
    try:
        held = _lock_or_clean_up(stand_in, _lock_it)
    except OSError as error:
        cause = error.strerror or error
        raise CannotLock(f"{path} cannot be locked, and neither can {stand_in} ({cause})") from error
    if held:
        file.stand_in.callback(release, held, last_step=stand_in.unlink)
    return held is not None


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except OSError:
        return False
