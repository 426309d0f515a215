"""Changing a workspace by path, and fetching all of it."""

from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from holdall_service.protocol.attachments import Kind
from holdall_service.protocol.events import ChangeType
from holdall_service.protocol.limits import CHANGES_PER_REQUEST, LINKS_PER_REQUEST, Limits
from holdall_service.protocol.sessions import SessionState
from holdall_service.protocol.uploads import Description, Packed, Sha256

NodeId = Annotated[str, StringConstraints(min_length=1, max_length=256)]


class Change(Packed):
    """Give exactly one of `content`, `upload_id` and `delete`."""

    model_config = ConfigDict(extra="forbid")

    path: str = Field(max_length=4096, description="Relative, with `/` between folders.")
    upload_id: str | None = Field(
        None, max_length=256, description='A `staged` upload, begun with `purpose: "workspace"`.'
    )
    delete: bool = False
    executable: bool = False
    name: str | None = Field(None, max_length=4096, description="Absent: as before, or the path's last part.")
    kind: Kind | None = Field(None, description="Absent: as before, or by the file's type.")
    description: Description | None = Field(None, description="Absent: as before.")
    if_sha256: list[Sha256] | None = Field(
        None, max_length=4, description="Delete only if the file has one of these hashes."
    )

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if (self.content is not None) + (self.upload_id is not None) + self.delete != 1:
            raise ValueError("give exactly one of content, upload_id and delete")
        if self.if_sha256 is not None and not self.delete:
            raise ValueError("if_sha256 goes with delete")
        return self


class Changes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    node_id: NodeId | None = None
    changes: list[Change] = Field(max_length=CHANGES_PER_REQUEST)


class ChangeResult(BaseModel):
    path: str
    attachment_id: str
    version: int = Field(description="0 if the path has never held a file.")
    change_type: ChangeType | None = Field(description="Null: nothing changed, and there is no event.")


class Changed(BaseModel):
    changes: list[ChangeResult] = Field(description="In the request's order.")
    cursor: int = Field(description="The events up to this one can be read.")


class WorkspaceInfo(BaseModel):
    workspace_id: str = Field(description="Unique across tenants and stacks, to key a folder's state by.")
    state: SessionState
    limits: Limits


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
    files: list[WorkspaceFile]


class WantedLinks(BaseModel):
    objects: list[Annotated[str, StringConstraints(pattern="^[bo][0-9a-f]{32}$")]] = Field(
        max_length=LINKS_PER_REQUEST
    )


class Links(BaseModel):
    links: dict[str, str] = Field(repr=False)
