"""What the integrations raise where their frameworks have no error of their own."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from holdall import Conflict, Edited, Forbidden, HoldallError, LocalFileError, NotFound, Unauthorized

_NUMBERS = {
    "version_conflict": errno.EEXIST,
    "session_closed": errno.EACCES,
    "invalid_path": errno.EINVAL,
    "limit_exceeded": errno.ENOSPC,
}


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


@contextmanager
def os_errors(path: str, *, conflict: int = errno.EIO) -> Iterator[None]:
    """Raises the client's errors as a disk would. `conflict` is for a folder where a file is needed."""
    try:
        yield
    except NotFound as error:
        raise FileNotFoundError(errno.ENOENT, error.detail, path) from error
    except (Unauthorized, Forbidden) as error:
        raise PermissionError(errno.EACCES, error.detail, path) from error
    except LocalFileError as error:
        raise OSError(getattr(error.__cause__, "errno", None) or errno.EIO, error.detail) from error
    except HoldallError as error:
        number = conflict if error.code == "path_conflict" else _NUMBERS.get(error.code, errno.EIO)
        raise OSError(number, error.detail, path) from error


def require_whole(edited: Edited) -> None:
    """These interfaces have no way to say that a move, a copy or a deletion was partly done."""
    if kept := edited.conflicts:
        raise Conflict(f"Another writer changed these meanwhile, so they stay: {kept[:20]}", code="overtaken")
