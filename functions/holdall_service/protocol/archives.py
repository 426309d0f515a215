"""A session as one zip."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from holdall_service.protocol.errors import Problem
from holdall_service.protocol.names import split_commas
from holdall_service.protocol.points import Point

ArchiveState = Literal["building", "ready", "failed"]
# Sorted and in lower case, so that equal filters share a build.
_Words = Annotated[
    list[Annotated[str, StringConstraints(max_length=255)]],
    Field(max_length=100),
    BeforeValidator(lambda given: split_commas(given) if isinstance(given, str) else given or []),
    AfterValidator(lambda words: sorted({word.lower().lstrip(".") for word in words})),
]
# No path starts with `/` or `./`, so such a prefix means the workspace's top.
_Prefix = Annotated[
    str,
    Field(max_length=1024),
    BeforeValidator(lambda given: given or ""),
    AfterValidator(lambda prefix: re.sub(r"^(\.?/)+", "", prefix)),
]


class NewArchive(BaseModel):
    """A file must pass each filter that is given."""

    model_config = ConfigDict(extra="forbid")

    include_ext: _Words = Field([], description="With or without the dot.")
    include_mime: _Words = Field([], description="Types or prefixes.")
    prefix: _Prefix = Field("", description="The start of a path within the workspace, such as `out/`.")
    at: Point | None = Field(None, description="Absent: now.")


class Archive(BaseModel):
    archive_id: str
    state: ArchiveState
    sequence: int = Field(description="The archive shows the session as it was after this event.")
    progress: float = Field(description="From 0 to 1.")
    closing: bool = Field(description="It lasts as long as the session. Any other is cached for a day.")
    size: int | None = None
    etag: str | None = Field(None, description="The same only for the same bytes, so a download can resume.")
    url: str | None = Field(None, repr=False)
    error: Problem | None = None
