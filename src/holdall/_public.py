"""The public names, which `holdall` loads at first use."""

from holdall._blocking import Holdall, Session
from holdall._client import AsyncHoldall
from holdall._errors import (
    Conflict,
    ConnectionFailed,
    CorruptDownload,
    FileChanged,
    Forbidden,
    HoldallError,
    InvalidRequest,
    LimitExceeded,
    LocalFileError,
    NotConfigured,
    NotFound,
    PartlyUploaded,
    Unauthorized,
    Unavailable,
    UnexpectedAnswer,
)
from holdall._events import UnknownEvent
from holdall._retries import Retries
from holdall._session import AsyncSession
from holdall._sources import File
from holdall_service.protocol.archives import Archive
from holdall_service.protocol.attachments import Attachment, Listing, Meta, Record, Version
from holdall_service.protocol.events import ArchiveEvent, ArtifactEvent, SessionEvent
from holdall_service.protocol.sessions import Config, SessionInfo
from holdall_service.protocol.tokens import Token

__all__ = [
    "Archive",
    "ArchiveEvent",
    "ArtifactEvent",
    "AsyncHoldall",
    "AsyncSession",
    "Attachment",
    "Config",
    "Conflict",
    "ConnectionFailed",
    "CorruptDownload",
    "File",
    "FileChanged",
    "Forbidden",
    "Holdall",
    "HoldallError",
    "InvalidRequest",
    "LimitExceeded",
    "Listing",
    "LocalFileError",
    "Meta",
    "NotConfigured",
    "NotFound",
    "PartlyUploaded",
    "Record",
    "Retries",
    "Session",
    "SessionEvent",
    "SessionInfo",
    "Token",
    "Unauthorized",
    "Unavailable",
    "UnexpectedAnswer",
    "UnknownEvent",
    "Version",
]
