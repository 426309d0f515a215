"""What the integrations raise where their frameworks have no error of their own."""

import os

from holdall import Conflict, Edited


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def require_whole(edited: Edited) -> None:
    """These interfaces have no way to say that a move, a copy or a deletion was partly done."""
    if kept := edited.conflicts:
        raise Conflict(f"Another writer changed these meanwhile, so they stay: {kept[:20]}", code="overtaken")
