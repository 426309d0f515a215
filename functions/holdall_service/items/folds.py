"""A fold: a session's entries at one sequence, sorted, as a bundle. It is a cache that the log can rebuild.

The object holds copies of scattered small files, then sections of zlib JSON: the segments, the citations,
where the copies lie, and last a directory of those sections. The head says where the directory is.
"""

import secrets
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

from isal import isal_zlib
from pydantic import TypeAdapter

from holdall_service.items.entries import Blob, FileEntry

FORMAT = 1
# A bundle's id is otherwise random, so no other begins like this.
_ID_PREFIX = "f01df01df01d"
Section = TypeVar("Section")


class Span(NamedTuple):
    offset: int
    size: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Fold:
    """What the head keeps. A fold of another format is ignored and replaced."""

    format: int
    bundle_id: str
    sequence: int
    directory: Span
    first_read: int
    """A reader begins with everything from this offset on: the directory, or a small fold's sections."""


@dataclass(frozen=True, slots=True)
class Segment:
    entries: list[FileEntry]
    folders: dict[str, int]
    """How many entries each folder holds, at any depth."""


@dataclass(frozen=True, slots=True)
class Citations:
    cited: list[tuple[str, int]]


@dataclass(frozen=True, slots=True)
class Copies:
    offsets: dict[str, int]
    """By `copy_key`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Directory:
    first_keys: list[str]
    """The sort key of each segment's first row."""
    segments: list[Span]
    citations: Span
    copies: Span


def id_prefix(sequence: int | None = None) -> str:
    """Ids sort by sequence, so that a purge can remove the folds from before it."""
    return _ID_PREFIX if sequence is None else f"{_ID_PREFIX}{sequence:08x}"


def new_id(sequence: int) -> str:
    return id_prefix(sequence) + secrets.token_hex(6)


def key_prefix(folder: str, *, recursive: bool) -> str:
    """How the sort keys of a folder's contents begin. Its own entries come before its subfolders'."""
    return (f"/{folder}/" if folder else "/") + ("" if recursive else "\0")


def sort_key(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"/{folder}/\0{name}" if folder else f"/\0{name}"


def copy_key(blob: Blob) -> str:
    # Not the hash: a member that was pruned while it was copied is zeros, and its hash can come back.
    return f"{blob.object_id}:{blob.offset}:{blob.stored_size}"


@cache
def _codec(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def packed(section: object) -> bytes:
    kind: type = type(section)
    return isal_zlib.compress(_codec(kind).dump_json(section, exclude_none=True), 2)


def unpacked(kind: type[Section], data: bytes | memoryview) -> Section:
    hashable: type = kind
    section: Section = _codec(hashable).validate_json(isal_zlib.decompress(data))
    return section
