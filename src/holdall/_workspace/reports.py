"""What a push or a pull did."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from holdall_service.protocol.paths import all_folders_of


class Skipped(NamedTuple):
    """A folder is reported once, for all that it holds."""

    path: str
    reason: str


class Conflicted(NamedTuple):
    """Someone else had changed this path, and their version stays."""

    path: str
    kept_as: str | None
    """Where this folder's bytes went. None if it had none to keep, as with a deletion."""


@dataclass
class Pushed:
    """The paths for which events were made, and what was left out."""

    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    conflicts: list[Conflicted] = field(default_factory=list)
    cursor: int = 0
    """The point in the session's history just after this push."""


@dataclass
class Pulled:
    """`skipped` has the paths that differ from the session's and were left as they are."""

    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def innermost(paths: Iterable[str]) -> list[str]:
    """In order, and without the folders whose contents are listed."""
    distinct = set(paths)
    return sorted(distinct - all_folders_of(distinct))


def unreadable(error: OSError) -> str:
    return f"cannot be read: {error.strerror}"
