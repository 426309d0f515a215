"""One page of a session's index: which chunk of the log last mentions an id or a hash.

Packing many slots in an item lets 5,000 files be indexed by 512 writes, where an item each would take 15,000.
"""

import hashlib
import struct
from collections.abc import Mapping
from typing import Self

from holdall_service.items import keys
from holdall_service.items.item import Item

PAGES = 512
_FINGERPRINT_BYTES = 8
_SLOT = struct.Struct(">QI")


def fingerprint(salt: str, index_key: str) -> int:
    # Salted, so that nobody can choose names that collide or overfill one page.
    return int.from_bytes(
        hashlib.blake2s(index_key.encode(), key=salt.encode(), digest_size=_FINGERPRINT_BYTES).digest()
    )


def page_key(sid: str, number: int) -> keys.Key:
    return keys.owned(sid, keys.PAGE, str(number))


class Page(Item):
    """Each slot maps an index key's fingerprint to a place: a chunk's last sequence, or 0 for none."""

    packed: bytes = b""

    @property
    def slots(self) -> dict[int, int]:
        return dict(_SLOT.iter_unpack(self.packed))

    def place_of(self, wanted: int) -> int:
        # A large request reads every page for a few slots of each, so nothing is unpacked.
        at, as_bytes = -1, wanted.to_bytes(_FINGERPRINT_BYTES)
        while (at := self.packed.find(as_bytes, at + 1)) >= 0:
            if at % _SLOT.size == 0:
                return int(_SLOT.unpack_from(self.packed, at)[1])
        return 0

    def with_slots(self, new: Mapping[int, int]) -> Self:
        """A copy with these slots set, which replaces this page when it is written."""
        packed = b"".join(_SLOT.pack(*slot) for slot in (self.slots | dict(new)).items() if slot[1])
        return self.model_copy(update={"packed": packed})

    def body(self) -> bytes:
        return self.packed

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        return cls(packed=body)
