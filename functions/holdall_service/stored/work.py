"""Work in progress: uploads, jobs and archives."""

from typing import Literal

from holdall_service.protocol.archives import ArchiveState
from holdall_service.protocol.errors import Problem
from holdall_service.protocol.uploads import NewFile, UploadState
from holdall_service.stored import keys
from holdall_service.stored.entries import Blob
from holdall_service.stored.item import SessionItem

JobKind = Literal["verify", "archive", "close", "scrub", "erase"]


class UploadItem(SessionItem):
    """Written before anything is signed, and kept afterwards as the claim on its object."""

    upload_id: str
    request: str
    """A digest of what was asked, to catch an Idempotency-Key used for something else."""
    state: UploadState = "pending"
    size: int
    declared: NewFile | None
    """Dropped when the upload settles, so that a purge finds names and hashes in the log alone."""
    active_at: float
    multipart_id: str | None = None
    source: tuple[str, Blob] | None = None
    """For a copy: the other session's sid, and the bytes there."""
    holds_object: bool = False
    error: Problem | None = None

    @property
    def settled(self) -> bool:
        return self.state in ("ready", "failed")

    @property
    def object_key(self) -> str:
        return keys.in_bucket(keys.OBJECTS, self.sid, self.upload_id)


class Job(SessionItem):
    """Background work. While a worker holds it, `due_at` is the end of its lease."""

    kind: JobKind
    subject: str = ""
    attempts: int = 0
    leased: bool = False


class ArchiveItem(SessionItem):
    archive_id: str
    sequence: int
    state: ArchiveState = "building"
    object_key: str | None = None
    size: int | None = None
    error: Problem | None = None
