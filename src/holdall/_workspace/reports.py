"""What a push or a pull did."""

from dataclasses import dataclass, field
from typing import NamedTuple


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
    """The ordinary files for which events were made, and what was left out."""

    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    conflicts: list[Conflicted] = field(default_factory=list)
    links_and_folders: list[str] = field(default_factory=list)
    """Those that were created, changed or deleted."""
    cursor: int = 0
    """The position in the session's log just after this push."""


@dataclass
class Pulled:
    """`skipped` has the paths that differ from the session's and were left as they are."""

    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    links_and_folders: list[str] = field(default_factory=list)
    """Those that were written or removed. The other two lists have ordinary files alone."""


def unreadable(error: OSError) -> str:
    return f"cannot be read: {error.strerror}"
