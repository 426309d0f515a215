"""Work in progress: uploads, bundles, receipts and archives."""

from typing import NamedTuple

from holdall_service.items import keys
from holdall_service.items.entries import Blob
from holdall_service.items.item import Item, SessionItem
from holdall_service.protocol.archives import ArchiveState, NewArchive
from holdall_service.protocol.errors import Problem
from holdall_service.protocol.uploads import NewFile, UploadState


class UploadItem(SessionItem):
    """Written before anything is signed, and kept afterwards as the claim on its object."""

    upload_id: str
    request: str
    """A digest of what was asked, to catch an Idempotency-Key used for something else."""
    state: UploadState = "pending"
    size: int
    """What is reserved for it: 0 if the session already had the bytes."""
    declared: NewFile | None
    """Dropped when the upload settles, so that a purge finds names and hashes in the log alone."""
    for_workspace: bool = False
    active_at: float
    multipart_id: str | None = None
    source: tuple[str, Blob] | None = None
    """For a copy: the other session's sid, and the bytes there."""
    staged: Blob | None = None
    """For a workspace: the verified bytes, until a change takes them."""
    holds_object: bool = False
    error: Problem | None = None

    @property
    def unread(self) -> bool:
        return self.state in ("pending", "verifying")

    @property
    def settled(self) -> bool:
        return self.state in ("ready", "failed")

    @property
    def object_key(self) -> str:
        return keys.in_bucket(keys.OBJECTS, self.sid, self.upload_id)


class BundleItem(SessionItem):
    """The claim on a bundle, written before the bundle is."""

    bundle_id: str
    members: int = 0
    """Those that the log points to."""
    dead: list[tuple[int, int]] = []  # noqa: RUF012 (pydantic copies defaults)
    """The offset and size of each member that is still to be blanked."""

    @property
    def object_key(self) -> str:
        return keys.in_bucket(keys.BUNDLES, self.sid, self.bundle_id)


class Outcome(NamedTuple):
    """Of a workspace change that made no event at its own path."""

    version: int
    conflict: bool = False
    copy_sequence: int = 0
    """The event that stored a write which lost."""


class Receipt(Item):
    """Which events a request made, so that repeating it makes no more."""

    # 2: has outcomes.
    FORMAT = 2

    request: str
    after: int
    through: int
    outcomes: dict[int, Outcome] | None = None
    """For workspace changes, by their place in the request. The log tells the rest."""


class ArchiveItem(SessionItem):
    archive_id: str
    sequence: int
    wanted: NewArchive
    closing: bool
    state: ArchiveState = "building"
    progress: float = 0
    last_failure: str | None = None
    object_key: str | None = None
    size: int | None = None
    error: Problem | None = None

    @property
    def prefix(self) -> str:
        """Of its object, whichever attempt makes it. Only cached archives fall under the lifecycle rule."""
        area = keys.CLOSED if self.closing else keys.ARCHIVES
        return keys.archive_object(area, self.sid, self.sequence, f"{self.archive_id}-")

    @property
    def scratch_prefix(self) -> str:
        """Of what its builds store on the way. The lifecycle rule removes what no attempt does."""
        return keys.archive_object(keys.ARCHIVES, self.sid, self.sequence, f"scratch-{self.archive_id}-")
