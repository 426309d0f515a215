"""A stored file, as listings and lookups show it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

Kind = Literal["image", "audio", "video", "file"]


class Attachment(BaseModel):
    attachment_id: str
    name: str
    mime_type: str
    size: int
    sha256: str


class Attachments(BaseModel):
    attachments: list[Attachment] = Field(description="In the request's order.")


class Ref(Attachment):
    local_path: str
    version: int
    executable: bool = False


class Record(BaseModel):
    ref: Ref
    kind: Kind
    description: str | None
    extra: dict[str, Any]


class Listing(BaseModel):
    attachments: dict[str, Record]
    cursor: int = Field(description="The events after this one bring the listing up to date.")
    next_page: str | None = Field(None, description="Pass as `page` for more. Null on the last page.")


class Meta(BaseModel):
    artifact_id: str
    name: str
    mime_type: str
    charset: str | None = Field(
        None, description="The encoding that its writer declared, unless that is UTF-8."
    )
    size: int
    sha256: str
    version: int
    data_uri: str | None = Field(repr=False)
    local_path: str
    extra: dict[str, Any]
    url: str = Field(repr=False, description="A short-lived link to this version that needs no header.")
    blocks: str | None = Field(
        None, description="If it is stored as blocks: the object to ask for its table."
    )


class Version(Ref):
    sequence: int
    created_at: float
    node_id: str | None
    metadata: dict[str, Any] | None = Field(None, description="The writer's own fields.")
    deleted: bool = Field(description="The file left the workspace here. Its bytes are the version before's.")


class Versions(BaseModel):
    versions: list[Version] = Field(description="Oldest first.")


class Redirect(BaseModel):
    """What `redirect=false` gives in place of a redirect to the bucket."""

    redirect_url: str = Field(repr=False)
