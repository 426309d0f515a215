"""One page of a session's index: which chunk of the log last mentions an id or a hash.

Packing many slots in an item lets 5,000 files be indexed by 512 writes, where an item each would take 15,000.
"""

import hashlib
import struct
from typing import Self

from holdall_service.stored import keys
from holdall_service.stored.item import Item

PAGES = 512
_SLOT = struct.Struct(">QI")


def fingerprint(salt: str, index_key: str) -> int:
    # Salted, so that nobody can choose names that collide or crowd one page.
    return int.from_bytes(hashlib.blake2s(index_key.encode(), key=salt.encode(), digest_size=8).digest())


def page_key(sid: str, number: int) -> keys.Key:
    return keys.owned(sid, keys.PAGE, str(number))


class Page(Item):
    slots: dict[int, int] = {}  # noqa: RUF012 (pydantic copies defaults)
    """From a fingerprint to a chunk's last sequence."""

    def body(self) -> bytes:
        return b"".join(map(_SLOT.pack, self.slots, self.slots.values()))

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        return cls(slots=dict(_SLOT.iter_unpack(body)))
