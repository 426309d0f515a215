"""Changing a workspace by path, and fetching all of it."""

from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from holdall_service.protocol.attachments import Kind
from holdall_service.protocol.events import ChangeType
from holdall_service.protocol.extras import Extra
from holdall_service.protocol.files import Entry, EntryType, LoosePath, NodeId, Path
from holdall_service.protocol.limits import CHANGES_PER_REQUEST, LINKS_PER_REQUEST, Limits
from holdall_service.protocol.points import Point
from holdall_service.protocol.sessions import SessionState
from holdall_service.protocol.uploads import Description, Packed, Patch, Sha256


class Change(Packed):
    """Give exactly one of `content`, `upload_id`, `link`, `folder` and `delete`."""

    model_config = ConfigDict(extra="forbid")

    path: Path = Field(description="Relative, with `/` between folders.")
    upload_id: str | None = Field(
        None, max_length=256, description='A `staged` upload, begun with `purpose: "workspace"`.'
    )
    link: Path | None = Field(None, description="A symbolic link's target: relative, and in the workspace.")
    folder: bool = False
    delete: bool = False
    executable: bool | None = Field(False, description="Null: as before.")
    mode: int | None = Field(
        None, ge=0, le=0o777, description="Permission bits. Absent: as before, with `executable` applied."
    )
    mtime_ns: int | None = Field(
        None, ge=-(2**63), lt=2**63, description="The time of modification. Absent: that of the commit."
    )
    name: str | None = Field(None, max_length=4096, description="Absent: as before, or the path's last part.")
    kind: Kind | None = Field(None, description="Absent: as before, or by the file's type.")
    description: Description | None = Field(None, description="Absent: as before.")
    mime_type: str | None = Field(None, max_length=255, description="Used where the bytes and name say none.")
    metadata: Extra | None = Field(None, description="Your own fields. Absent: as before.")
    if_version: int | None = Field(
        None, ge=0, description="Apply only if the path is at this version. 0: only if it is free."
    )
    if_sha256: list[Sha256] | None = Field(
        None, max_length=4, description="Apply only if the path is free or its file has one of these hashes."
    )

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        given = (self.content is not None) + (self.upload_id is not None) + (self.link is not None)
        if given + self.folder + self.delete != 1:
            raise ValueError("give exactly one of content, upload_id, link, folder and delete")
        return self


class Changes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    node_id: NodeId | None = None
    changes: list[Change] = Field(max_length=CHANGES_PER_REQUEST)
    follow: bool = Field(False, description="Write to what a link leads to, and do not replace the link.")
    push_id: str | None = Field(
        None, pattern="^[0-9a-z]{1,16}$", description="Requests that share one are one item of the history."
    )
    conflict_mark: str | None = Field(
        None,
        pattern="^[0-9a-z]{1,16}$",
        description="Refuse no conflict: store a write that loses as `<name>.conflict-<mark>.<extension>`.",
    )


class ChangeResult(BaseModel):
    """If there is a `kept_as`, the id, the version and the type of change are that copy's."""

    path: str = Field(description="With `follow`, where any links led.")
    attachment_id: str
    version: int = Field(description="0 if the path has never held a file.")
    change_type: ChangeType | None = Field(description="Null: nothing changed, and there is no event.")
    conflict: bool = Field(False, description="Someone else had changed the path, and their version stays.")
    kept_as: str | None = Field(None, description="Where a write that lost was stored.")


class Changed(BaseModel):
    changes: list[ChangeResult] = Field(description="In the request's order.")
    cursor: int = Field(description="The events up to this one can be read.")
    entries: list[Entry | None] | None = Field(
        None, description="With `describe`: what each change left at its path, or null for nothing."
    )


class Unanswered(BaseModel):
    """A request for changes whose answer never came."""

    idempotency_key: str = Field(min_length=1, max_length=256)
    paths: list[Path] = Field(max_length=CHANGES_PER_REQUEST, description="Its paths, in its order.")


class LeftUpload(BaseModel):
    upload_id: str
    size: int
    sha256: str | None
    patch: Patch | None = None


class Recovered(BaseModel):
    changes: list[ChangeResult] | None = Field(description="Null: it changed nothing, and never will.")
    uploads: list[LeftUpload] = Field(description="Those begun with the same key that no change has taken.")


class WorkspaceInfo(BaseModel):
    workspace_id: str = Field(description="Unique across tenants and stacks, to key a folder's state by.")
    state: SessionState
    limits: Limits
    cursor: int


class WorkspaceEntry(NamedTuple):
    """A row that says what a path is. `mode` is null if its writer gave none."""

    path: str
    type: EntryType
    version: int
    mode: int | None
    mtime_ns: int
    target: str | None


class WorkspaceFile(NamedTuple):
    """A row, since there may be 200,000. Its bytes are `length` bytes from `offset` in the object."""

    path: str
    size: int
    sha256: str
    executable: bool
    object: str
    offset: int
    length: int
    deflated: bool


class Snapshot(BaseModel):
    workspace_id: str
    cursor: int
    files: list[WorkspaceFile] = Field(description="Ordinary files alone, with the uploads.")
    entries: list[WorkspaceEntry] = Field(description="Files, links and folders, without the uploads.")
    in_blocks: list[str] = Field([], description="The objects that are quicker to fetch as blocks.")
    since: int | None = Field(None, description="If set, the lists have only what changed after this event.")
    removed: list[str] = Field([], description="With `since`: paths that may have been there, and are not.")
    links: dict[str, str] = Field({}, repr=False, description="If asked for and few: a link to each object.")


class WantedPaths(BaseModel):
    model_config = ConfigDict(extra="forbid")

    paths: list[LoosePath] = Field(max_length=LINKS_PER_REQUEST)
    at: Point | None = None


class Located(BaseModel):
    cursor: int = Field(description="The point that it shows.")
    files: list[WorkspaceFile] = Field(description="Those in bundles. Read any other path by itself.")
    links: dict[str, str] = Field(repr=False, description="A link to each object.")


class BlockTable(BaseModel):
    """`sha256` and `table` are null if the version is not stored as blocks."""

    has_a_version: bool = Field(False, description="Whether the path that was asked for has held a file.")
    sha256: str | None = Field(None, description="Of the version, if it was asked for by path.")
    table: str | None = Field(None, repr=False, description="Base64. A pack's object is `p` and its name.")
    links: dict[str, str] = Field(
        {}, repr=False, description="If asked for by object and few: each pack's link."
    )


class WantedLinks(BaseModel):
    objects: list[
        Annotated[str, StringConstraints(pattern=r"^(?:[bo][0-9a-f]{32}|p[0-9a-f]{32}\.[0-9]{1,9})$")]
    ] = Field(max_length=LINKS_PER_REQUEST)


class Links(BaseModel):
    links: dict[str, str] = Field(repr=False)
