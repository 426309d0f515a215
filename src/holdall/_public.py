"""The public names, which `holdall` loads at first use."""

from holdall._blocking import Files, Holdall, Session, Step, Workspace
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
from holdall._files import AsyncFiles
from holdall._files.reading import Loaded
from holdall._files.text import Replaced, View
from holdall._retries import Retries
from holdall._session import AsyncSession
from holdall._uploads.sources import File
from holdall._workspace.reports import Conflicted, Pulled, Pushed, Skipped
from holdall._workspace.step import AsyncStep
from holdall._workspace.workspace import AsyncWorkspace
from holdall_service.protocol.archives import Archive
from holdall_service.protocol.attachments import Attachment, Listing, Meta, Record, Version
from holdall_service.protocol.events import (
    ArchiveEvent,
    ArtifactEvent,
    ErasureEvent,
    MessageEvent,
    PathEvent,
    ReplyEvent,
    SessionEvent,
)
from holdall_service.protocol.files import Edited, Entry, EntryPage
from holdall_service.protocol.history import Checkpoint, Difference, HistoryItem, Pruned
from holdall_service.protocol.messages import Message
from holdall_service.protocol.search import Match
from holdall_service.protocol.sessions import Config, Erasure, SessionInfo, Tenant, Usage
from holdall_service.protocol.sites import Share
from holdall_service.protocol.tokens import Token
from holdall_service.protocol.uploads import PendingUpload, Upload
from holdall_service.protocol.workspaces import ChangeResult

__all__ = [
    "Archive",
    "ArchiveEvent",
    "ArtifactEvent",
    "AsyncFiles",
    "AsyncHoldall",
    "AsyncSession",
    "AsyncStep",
    "AsyncWorkspace",
    "Attachment",
    "ChangeResult",
    "Checkpoint",
    "Config",
    "Conflict",
    "Conflicted",
    "ConnectionFailed",
    "CorruptDownload",
    "Difference",
    "Edited",
    "Entry",
    "EntryPage",
    "Erasure",
    "ErasureEvent",
    "File",
    "FileChanged",
    "Files",
    "Forbidden",
    "HistoryItem",
    "Holdall",
    "HoldallError",
    "InvalidRequest",
    "LimitExceeded",
    "Listing",
    "Loaded",
    "LocalFileError",
    "Match",
    "Message",
    "MessageEvent",
    "Meta",
    "NotConfigured",
    "NotFound",
    "PartlyUploaded",
    "PathEvent",
    "PendingUpload",
    "Pruned",
    "Pulled",
    "Pushed",
    "Record",
    "Replaced",
    "ReplyEvent",
    "Retries",
    "Session",
    "SessionEvent",
    "SessionInfo",
    "Share",
    "Skipped",
    "Step",
    "Tenant",
    "Token",
    "Unauthorized",
    "Unavailable",
    "UnexpectedAnswer",
    "UnknownEvent",
    "Upload",
    "Usage",
    "Version",
    "View",
    "Workspace",
]
