"""Every error that the client raises, and the one place where lower-level errors are converted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from holdall._redaction import redacted

if TYPE_CHECKING:
    from holdall_service.protocol.attachments import Attachment


class HoldallError(Exception):
    """`detail` gives the cause. `code` is stable, and is the service's own if the service refused."""

    code = "error"
    limit: str | None = None
    """The name of the limit that would be passed, such as `session_bytes`."""
    item: int | None = None
    """The zero-based place, in the refused request's list, of the item at fault."""

    def __init__(self, detail: str, *, code: str | None = None, limit: str | None = None) -> None:
        # A proxy's answer may quote the link that it refused.
        self.detail = redacted(detail)
        super().__init__(self.detail)
        self.code = code or self.code
        self.limit = limit


class NotConfigured(HoldallError):
    """There is no usable URL or token."""

    code = "not_configured"


class InvalidRequest(HoldallError):
    """An argument is wrong, by the client's check or the service's."""

    code = "invalid_parameters"


class LimitExceeded(InvalidRequest):
    """A file or a session would pass a limit, which `detail` names."""

    code = "limit_exceeded"


class Unauthorized(HoldallError):
    """The token is missing, malformed or expired."""

    code = "unauthorized"


class Forbidden(HoldallError):
    """The token lacks a scope, or the bucket refused a link."""

    code = "forbidden"


class NotFound(HoldallError):
    """It does not exist, the token has no access to it, or it was `pruned`."""

    code = "not_found"


class Conflict(HoldallError):
    """The present state rules it out: a closed session, an id in use, a cursor ahead of the log."""

    code = "conflict"
    paths: tuple[str, ...] = ()
    """For `version_conflict`: those that are not at the version named."""


class Unavailable(HoldallError):
    """The service or the bucket kept failing. The same call may work later."""

    code = "unavailable"
    retry_after = 0.0


class ConnectionFailed(Unavailable):
    """No complete response arrived."""

    code = "connection_failed"


class UnexpectedAnswer(HoldallError):
    """What came back is not in Holdall's protocol."""

    code = "unexpected_answer"


class LocalFileError(HoldallError):
    """A local file cannot be read or written."""

    code = "local_file"


class FileChanged(LocalFileError):
    """A file changed while it was being sent."""

    code = "file_changed"


class CorruptDownload(HoldallError):
    """The bytes received are not those stored. They were discarded."""

    code = "corrupt_download"


class PartlyUploaded(HoldallError):
    """Some files were stored and some were not. `results` has each one's outcome, in order."""

    results: "list[Attachment | HoldallError]"


_BY_STATUS: dict[int, type[HoldallError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    408: Unavailable,
    409: Conflict,
    410: NotFound,
    429: Unavailable,
}


def refusal(status: int, detail: str, *, code: str | None = None) -> HoldallError:
    if code == LimitExceeded.code:
        return LimitExceeded(detail)
    kind = _BY_STATUS.get(status, Unavailable if status >= 500 else InvalidRequest)
    return kind(detail, code=code)


def describe_invalid(faults: list[Any]) -> str:
    """Pydantic's list of faults, as FastAPI also sends it, on one line and without the input."""
    return "; ".join(f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in faults[:3])


@contextmanager
def local_file(verb: str, path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LocalFileError(f"Cannot {verb} {os.fspath(path)}: {error.strerror or error}.") from error
