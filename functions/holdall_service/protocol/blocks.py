"""Large files as blocks: the formats of a block, of a version's table, and of the patch that makes a version.

A block is raw deflate that ends in a sync flush, so a file's blocks and `LAST_BLOCK` are one deflate stream.
The client's reader process imports this module, so it loads no models.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from isal import isal_zlib
from xxhash import xxh3_128_digest

USUAL_BYTES = 64 * 1024
MOST_BYTES = 1024 * 1024
# These two bound a table's size and a pack's, whatever a patch holds.
LEAST_AVERAGE_BYTES = 8 * 1024
MOST_GROWTH_BYTES = 1024
LAST_BLOCK = b"\x03\x00"

# A patch is records. COPY has the first of the base's blocks and their number. NEW has a block's size and
# its packed size, and the packed bytes follow.
RECORD = struct.Struct(">BII")
COPY, NEW = 0, 1

_RAW = -isal_zlib.MAX_WBITS
# The format, and the number of packs.
_HEADER = struct.Struct(">II")
_FORMAT = 1
_PACK = struct.Struct(">16sI")
_ROW = struct.Struct(">16sIIII")

digest = xxh3_128_digest
"""Finds equal blocks quickly. It is only a hint: SHA-256 checks each whole version."""


class Block(NamedTuple):
    """A row of a table. The block is `packed_size` bytes from `offset` in its pack."""

    digest: bytes
    size: int
    pack: str
    offset: int
    packed_size: int

    @property
    def where(self) -> tuple[str, int, int]:
        return self.pack, self.offset, self.packed_size


def pack_name(upload_id: str, number: int) -> str:
    return f"{upload_id}.{number}"


def upload_of(name: str) -> str:
    """The id of the upload that made this pack or table."""
    return name.partition(".")[0]


def deflated(data: bytes | memoryview) -> bytes:
    deflater = isal_zlib.compressobj(2, wbits=_RAW)
    return deflater.compress(data) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)


def inflated(block: Block, packed: bytes | memoryview) -> bytes | None:
    """None unless these are the block's bytes. An erased block's are zeros."""
    try:
        data = isal_zlib.decompressobj(_RAW).decompress(packed, block.size + 1)
    except isal_zlib.error:  # type: ignore[misc]
        return None
    return data if digest(data) == block.digest else None


def table_of(blocks: Sequence[Block]) -> bytes:
    packs = {name: number for number, name in enumerate(dict.fromkeys(block.pack for block in blocks))}
    return b"".join(
        [
            _HEADER.pack(_FORMAT, len(packs)),
            *(_PACK.pack(bytes.fromhex(upload_of(name)), int(name.partition(".")[2])) for name in packs),
            *(
                _ROW.pack(each.digest, each.size, packs[each.pack], each.offset, each.packed_size)
                for each in blocks
            ),
        ]
    )


def packs_in(table: bytes) -> list[str]:
    stored_format, count = _HEADER.unpack_from(table)
    if stored_format != _FORMAT:
        raise ValueError(f"This table of blocks has format {stored_format}, from a later Holdall. Upgrade.")
    named = table[_HEADER.size : _HEADER.size + count * _PACK.size]
    return [pack_name(each.hex(), number) for each, number in _PACK.iter_unpack(named)]


def blocks_in(table: bytes) -> list[Block]:
    packs = packs_in(table)
    rows_at = _HEADER.size + len(packs) * _PACK.size
    return [
        Block(each, size, packs[pack], offset, packed_size)
        for each, size, pack, offset, packed_size in _ROW.iter_unpack(table[rows_at:])
    ]


def size_of(blocks: Iterable[Block]) -> int:
    return sum(block.size for block in blocks)
