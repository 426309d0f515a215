"""Sessions, and what a client must know of the service."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from holdall_service.protocol.limits import Limits, LoweredLimits

SessionState = Literal["open", "closed", "deleted"]


class NewSession(BaseModel):
    model_config = ConfigDict(extra="forbid")

    session_id: str | None = None
    limits: LoweredLimits = LoweredLimits()


class SessionInfo(BaseModel):
    session_id: str
    state: SessionState
    created_at: float
    last_sequence: int
    files: int = Field(description="Files in the listing.")
    versions: int = Field(description="Stored versions of all files, history included.")
    bytes: int = Field(description="Distinct stored bytes, history included.")
    pending_uploads: int
    pending_bytes: int
    limits: Limits


class SessionPage(BaseModel):
    sessions: list[SessionInfo]
    next_page: str | None = Field(description="Pass as `page` for more. Null on the last page.")


class Config(BaseModel):
    ws_url: str
    limits: Limits
    version: str
