"""Files that one transfer holds at a time, and that a killed process leaves free for the next."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt

    _FLAGS = os.O_BINARY

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _FLAGS = os.O_NOFOLLOW

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def open_scratch(path: Path) -> BinaryIO:
    """Opens or creates the file with its content kept, and never through a link."""
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | _FLAGS, 0o666), "r+b")


def claim(path: Path) -> BinaryIO | None:
    """The open file, held until it is closed. None if another transfer holds it."""
    file = open_scratch(path)
    try:
        _lock(file)
        # Its last holder may have moved it between the opening and the locking.
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    except OSError:
        pass
    file.close()
    return None


def release(file: BinaryIO, *, last_step: Callable[[], object]) -> None:
    """Moves or removes a claimed file before anyone else can claim it."""
    with file:
        if sys.platform == "win32":
            file.close()  # Windows does neither to an open file.
        last_step()
