"""A session as one zip."""

from typing import Literal

from pydantic import BaseModel, Field

from holdall_service.protocol.errors import Problem

ArchiveState = Literal["building", "ready", "failed"]


class Archive(BaseModel):
    archive_id: str
    state: ArchiveState
    sequence: int = Field(description="The archive shows the session as it was after this event.")
    size: int | None = None
    url: str | None = Field(None, repr=False)
    error: Problem | None = None
