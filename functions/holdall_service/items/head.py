"""A session's head: its state and counts. Each commit is a compare-and-swap on the head."""

import hashlib
from typing import Literal

from holdall_service.items.item import SessionItem
from holdall_service.protocol.limits import LoweredLimits
from holdall_service.protocol.sessions import SessionState


class Head(SessionItem):
    """Outlives its session as a tombstone, so that the id is never used again."""

    salt: str
    request: str | None = None
    """A digest of the request that made it, if that had an Idempotency-Key."""
    state: SessionState = "open"
    created_at: float
    limits: LoweredLimits = LoweredLimits()
    idle_seconds: int = 0
    clean_on_close: bool = False
    retention_days: float = 0

    active_at: float = 0
    erasure: Literal["emptied", "erased"] | None = None
    closed_at: float | None = None
    closing_archive: str | None = None
    """The id of the current closing archive."""
    cleaned_archive: str | None = None
    """Set once `clean_on_close` may remove the uploads: the object key of the zip that holds them."""

    sequence: int = 0
    files_sequence: int = 0
    """The sequence of the last event that changed a file."""
    last_message: int = 0
    indexed: int = 0
    """The index covers the log up to this sequence."""
    indexing: bool = False
    """A job is bringing the index up to date."""
    crowded_at: float = 0
    """When a commit last had to wait for other writers."""
    purged_at: int = 0
    """The sequence of the last event that purged a file."""
    rewrites: int = 0
    """How many times scrubs have rewritten the log."""

    files: int = 0
    versions: int = 0
    stored_bytes: int = 0
    pending_uploads: int = 0
    pending_bytes: int = 0

    def derive(self, *parts: str) -> str:
        """An id that is the same for the same parts, and says nothing about them."""
        return hashlib.blake2s("\0".join(parts).encode(), key=self.salt.encode(), digest_size=16).hexdigest()
