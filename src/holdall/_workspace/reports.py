"""What a push or a pull did."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Skipped(NamedTuple):
    """A folder is reported once, for all that it holds."""

    path: str
    reason: str


@dataclass
class Pushed:
    """The paths for which events were made, and what was left out."""

    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass
class Pulled:
    """`skipped` has the paths that differ from the session's and were left as they are."""

    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
