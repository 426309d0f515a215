"""Taking ids, paths, points and lists in the forms that callers give them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Protocol, runtime_checkable

from pydantic import TypeAdapter, ValidationError

from holdall._errors import InvalidRequest, NotFound
from holdall_service.protocol.attachments import Attachment
from holdall_service.protocol.errors import Code
from holdall_service.protocol.history import Checkpoint
from holdall_service.protocol.messages import Citation, Message
from holdall_service.protocol.names import SESSION_ID, printable, split_commas
from holdall_service.protocol.paths import normalized, unsafe_because
from holdall_service.protocol.points import MESSAGE, Point


class HasCursor(Protocol):
    @property
    def cursor(self) -> int: ...


@runtime_checkable
class HasVersion(Protocol):
    @property
    def attachment_id(self) -> str | None: ...
    @property
    def version(self) -> int | None: ...


FileId = str | Attachment
"""An attachment's id, or what an upload returned."""
Citable = FileId | HasVersion
"""Also an entry, a file's event, or what a message cites."""
MessageId = str | Message
StoredPath = str | os.PathLike[str]
"""A path within a session. `a`, `./a`, `/a` and `a/` are the same, and the top is the empty path."""
At = int | str | Checkpoint | Message | HasCursor
"""A point in history: a sequence, a checkpoint or its name, or just after a message, a push or an edit."""

_POINT = TypeAdapter[int | str](Point)


def id_of(file: FileId) -> str:
    return file.attachment_id if isinstance(file, Attachment) else file


def ids_of(files: FileId | Iterable[FileId]) -> list[str]:
    return [id_of(each) for each in ([files] if isinstance(files, FileId) else files)]


def citations_of(files: Citable | Iterable[Citable], *, at_their_versions: bool) -> list[str | Citation]:
    def citation(file: Citable) -> str | Citation:
        if not isinstance(file, HasVersion):
            return id_of(file)
        if not (file.attachment_id and file.version):
            raise InvalidRequest(f"A message cites stored files, and {file!r:.140} is not one.")
        exact = Citation(attachment_id=file.attachment_id, version=file.version)
        return exact if at_their_versions else file.attachment_id

    return [citation(each) for each in ([files] if isinstance(files, Citable) else files)]


def message_id_of(message: MessageId) -> str:
    return checked_id(message.message_id if isinstance(message, Message) else message, "message")


def checked_id(given: object, kind: str) -> str:
    # An id such as ".." would turn a purge into the deletion of the session.
    if not (isinstance(given, str) and SESSION_ID.fullmatch(given)):
        raise NotFound(f"{given!r:.140} is not the id of any {kind}.", code=f"{kind}_not_found")
    return given


def path_of(given: StoredPath) -> str:
    path = normalized(given.as_posix() if isinstance(given, PurePath) else os.fspath(given))
    if path and (reason := unsafe_because(path)):
        raise unusable_path(path, reason)
    return path


def require_mapping(given: object) -> None:
    if not isinstance(given, Mapping):
        raise InvalidRequest(f"Give a dict by path, and not a {type(given).__name__}.")


def unusable_path(path: str, reason: str) -> InvalidRequest:
    return InvalidRequest(f"The path {path!a} cannot be used: {reason}.", code=Code.INVALID_PATH.value)


def point_of(given: At) -> int | str:
    # By name, since a sequence would mean another moment in a fork.
    if isinstance(given, Message):
        return MESSAGE + given.message_id
    if isinstance(given, Checkpoint):
        return given.name
    try:
        return _POINT.validate_python(getattr(given, "cursor", given))
    except ValidationError:
        raise InvalidRequest(
            f"{given!r:.140} is not a point in history: give a sequence from 0, or a checkpoint's name."
        ) from None


def point_or_now(given: At | None) -> int | str | None:
    return None if given is None else point_of(given)


def words(given: Iterable[str]) -> list[str]:
    """One string counts as a list of its comma-separated words, not of its letters."""
    return split_commas(printable(given if isinstance(given, str) else ",".join(given)))


def patterns(given: Iterable[str]) -> list[str]:
    """One string is one pattern, not a list of its letters."""
    return [given] if isinstance(given, str) else list(given)
