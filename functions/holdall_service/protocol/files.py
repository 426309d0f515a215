"""Files by path."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator
from pydantic_core import to_json

from holdall_service.protocol.limits import CHANGES_PER_REQUEST, EDIT_PATHS_BYTES
from holdall_service.protocol.paths import normalized

NodeId = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Path = Annotated[str, StringConstraints(max_length=4096)]
LoosePath = Annotated[Path, AfterValidator(normalized)]
"""A path as people type it: `./out/` and `/out` both mean `out`."""
OneOrMore = LoosePath | Annotated[list[LoosePath], Field(min_length=1, max_length=CHANGES_PER_REQUEST)]
EntryType = Literal["file", "link", "folder"]


class Entry(BaseModel):
    """What is at a path. A folder that exists only because something is in it has version 0, and nulls."""

    path: str
    type: EntryType
    size: int = 0
    sha256: str | None = None
    mime_type: str | None = None
    charset: str | None = Field(
        None, description="The encoding that its writer declared, unless that is UTF-8."
    )
    version: int = 0
    attachment_id: str | None = None
    sequence: int | None = Field(None, description="Of the event that made this version.")
    created_at: float | None = Field(None, description="When this version was stored.")
    modified_at: float | None = Field(None, description="The time that its writer gave, or `created_at`.")
    node_id: str | None = None
    mode: int | None = None
    target: str | None = Field(None, description="Where a link leads.")
    metadata: dict[str, Any] | None = Field(None, description="The writer's own fields.")


class LinkedEntry(Entry):
    url: str | None = Field(None, repr=False, description="A short-lived link to a file's bytes.")
    content: str | None = Field(None, repr=False, description="With `inline`: up to 1 MiB, as base64.")
    blocks: str | None = Field(
        None, description="If it is stored as blocks: the object to ask for its table."
    )


class EntryPage(BaseModel):
    entries: list[Entry] = Field(description="By name, and a folder's own before those of its subfolders.")
    cursor: int = Field(description="The point that every page of this listing shows.")
    next_page: str | None = Field(description="Pass as `page` for more. Null on the last page.")


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    node_id: NodeId | None = None


class Copy(Edit):
    """`source` is a file, a link or a folder. A folder is merged into one that is already at `path`."""

    source: OneOrMore
    path: OneOrMore = Field(
        description="The new path itself, not the folder to put it in. One for each source."
    )
    overwrite: bool = Field(True, description="If false, refuse to replace a file.")
    follow: bool = Field(False, description="Go through a link at either end, and do not act on the link.")
    if_version: int | None = Field(None, ge=0, description="Only if each source is at this version.")

    @model_validator(mode="after")
    def _is_in_pairs(self) -> Self:
        if len(as_list(self.source)) != len(as_list(self.path)):
            raise ValueError("give one new path for each source")
        require_few([self.source, self.path])
        return self


class Move(Copy):
    """As a copy, and the source is deleted."""


class Delete(Edit):
    path: OneOrMore
    recursive: bool = Field(True, description="If false, refuse a folder that is not empty.")
    if_version: int | None = Field(None, ge=0, description="Only if each path is at this version.")

    @model_validator(mode="after")
    def _fits_an_item(self) -> Self:
        require_few(self.path)
        return self


def as_list(paths: str | list[str]) -> list[str]:
    return [paths] if isinstance(paths, str) else paths


def require_few(paths: object) -> None:
    """A large edit is stored, as one item, until it is done."""
    if len(to_json(paths)) > EDIT_PATHS_BYTES:
        raise ValueError(f"the paths may be {EDIT_PATHS_BYTES} bytes in all: name their folders instead")


class Edited(BaseModel):
    """What a restore, a move, a copy or a deletion did. The lists have files, links and folders."""

    previous: int = Field(description="The point just before it. Restoring that undoes it.")
    cursor: int = Field(description="The point just after it.")
    created: list[str]
    updated: list[str]
    deleted: list[str]
    conflicts: list[str] = Field(description="Paths that another writer changed meanwhile. Their work stays.")
