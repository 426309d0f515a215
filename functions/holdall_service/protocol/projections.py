"""Messages as a model's input, and thumbnails, which are prepared in the same way."""

import re
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from holdall_service.protocol.names import printable
from holdall_service.protocol.workspaces import WorkspaceFile

Format = Literal["openai-chat", "openai-responses", "anthropic", "bedrock-converse", "blocks"]
MESSAGES_PER_PROJECTION = 1000
# Of text and attachment lines, as JSON. It is several times what any model reads, and bounds memory.
PROJECTION_TEXT_BYTES = 30_000_000


class ModelLimits(BaseModel):
    """What a provider takes. Bytes are counted as base64. What is absent takes the format's default."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    image_bytes: int = Field(5_000_000, ge=4_000, le=32_000_000)
    # Providers commonly scale down to about this anyway, and some refuse more than 2,000.
    image_edge: int = Field(1568, ge=16, le=8000, description="The longest side, in pixels.")
    images: int = Field(100, ge=0, le=1500, description="In the whole request. Each slice or page is one.")
    request_bytes: int = Field(30_000_000, ge=0, le=100_000_000, description="Leave room for your own turns.")
    document_pages: int = Field(100, ge=0, description="Of all the PDFs together.")
    documents: int = Field(1000, ge=0, le=1000, description="PDFs in the whole request.")
    document_bytes: int = Field(100_000_000, ge=0, description="Of one PDF.")


_OPENAI = ModelLimits(images=500, request_bytes=48_000_000)
DEFAULT_LIMITS: dict[Format, ModelLimits] = {
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": ModelLimits(),
    # As base64, 5,000,000 and 6,000,000 bytes are Bedrock's 3.75 MB and 4.5 MB. A request may have 20 MB.
    "bedrock-converse": ModelLimits(
        images=20, documents=5, document_bytes=6_000_000, request_bytes=18_000_000
    ),
    "blocks": ModelLimits(),
}
# Claude counts each page of a PDF as an image, on Bedrock too.
_PAGES_ARE_IMAGES = ("anthropic", "bedrock-converse")
_CLAUDES_IMAGES = 100
# With more images than these few, Claude refuses any that has a longer edge.
_FEW_IMAGES, _EDGE_AMONG_MANY = 20, 2000


class NewProjection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    message_ids: list[str] | None = Field(
        None, max_length=MESSAGES_PER_PROJECTION, description="Absent: the latest that fit."
    )
    format: Format = "openai-chat"
    vision: bool = Field(False, description="Also give images as image parts.")
    documents: bool = Field(False, description="Also give PDFs as document parts.")
    link_images: bool = Field(False, description="Leave their base64 out, and list them in `images`.")
    root: str = Field(
        "/workspace", max_length=1024, description="The workspace's absolute path, as the agent sees it."
    )
    limits: ModelLimits | None = None

    @field_validator("root")
    @classmethod
    def _absolute(cls, root: str) -> str:
        if not re.match(r"/|[A-Za-z]:[/\\]", root) or printable(root) != root:
            raise ValueError("give an absolute path with no control characters")
        return root

    @cached_property
    def limits_in_force(self) -> ModelLimits:
        given = self.limits.model_dump(exclude_unset=True) if self.limits else {}
        if self.format == "anthropic" and given.get("image_edge", 0) > _EDGE_AMONG_MANY:
            given.setdefault("images", _FEW_IMAGES)
        return DEFAULT_LIMITS[self.format].model_copy(update=given)

    @property
    def pages_and_images(self) -> int:
        """How many the request can have of both together."""
        both = self.limits_in_force.images, self.limits_in_force.document_pages
        return max(*both, _CLAUDES_IMAGES) if self.format in _PAGES_ARE_IMAGES else sum(both)

    @property
    def documents_and_images(self) -> int:
        """The same. Bedrock counts each PDF as one of its 20 images too."""
        both = self.limits_in_force.images, self.limits_in_force.documents
        return max(*both, _FEW_IMAGES) if self.format == "bedrock-converse" else sum(both)


class LinkedImage(BaseModel):
    at: list[int | str] = Field(
        description="The way through `messages` to the string to append its base64 to."
    )
    url: str = Field(repr=False)
    offset: int = Field(description="The image is the `size` bytes that follow this many.")
    size: int


class Projection(BaseModel):
    messages: list[dict[str, Any]] = Field(repr=False, description="The turns, in order.")
    left_out: int = Field(0, description="How many older messages did not fit.")
    images: list[LinkedImage] = Field(description="Empty without `link_images`.")
    files: list[WorkspaceFile] = Field(description="What must lie under `root` for the paths to hold.")
    in_blocks: list[str] = Field([], description="The objects that are quicker to fetch as blocks.")
    workspace_id: str


class ThumbnailSize(IntEnum):
    """The longest side, in pixels. There are few, so that the cache holds few copies of an image."""

    SMALL = 128
    MEDIUM = 512
    LARGE = 1024


class Thumbnail(BaseModel):
    url: str = Field(repr=False, description="Works without a token for 15 minutes.")
    mime_type: str = Field(description="PNG or JPEG.")
