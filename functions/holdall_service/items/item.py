"""What every table item has in common."""

import threading
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

from holdall_service.items.keys import Key

_building = threading.RLock()


class Item(BaseModel):
    # A function uses few kinds of item, and building the rest would lengthen its cold start.
    model_config = ConfigDict(defer_build=True)

    FORMAT: ClassVar[int] = 1
    """Increase it in a subclass whose stored fields change, so that an older release refuses the item."""

    key: Key = Field(Key("catalog", "", ""), exclude=True)
    revision: str | None = Field(None, exclude=True)
    """As last read or written. A write fails if the stored one differs; None means "not stored"."""
    due_at: float | None = Field(None, exclude=True)
    """When the sweeper must look at this item."""

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # Pydantic's own is not thread-safe, and a first use often comes on several threads at once.
        with _building:
            return super().model_rebuild(**options)

    def body(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        return cls.model_validate_json(body)

    @classmethod
    def upgrade(cls, body: bytes, stored_format: int) -> bytes:
        """An older format's body, as `from_body` reads it now. New fields with defaults need no change."""
        return body


class SessionItem(Item):
    """An item with the fields that are needed to find its session's head."""

    tenant: str
    session_id: str
    sid: str
