"""A run of log entries as one Events item, keyed by its last sequence."""

from functools import cache, cached_property
from typing import Self

from isal import isal_zlib
from pydantic import TypeAdapter

from holdall_service.stored import keys
from holdall_service.stored.entries import Entry
from holdall_service.stored.item import Item

CHUNK_ENTRIES = 128
# An item may be 400 KB. A purge rewrites dozens in one transaction, which may be 4 MB.
_CHUNK_BYTES = 64_000


@cache
def _codec() -> TypeAdapter[list[Entry]]:
    return TypeAdapter(list[Entry])


def _compress(entries: list[Entry]) -> bytes:
    return isal_zlib.compress(_codec().dump_json(entries, exclude_none=True), 2)


class Chunk(Item):
    compressed: bytes

    @property
    def last_sequence(self) -> int:
        return int(self.key.sk)

    @cached_property
    def entries(self) -> list[Entry]:
        return _codec().validate_json(isal_zlib.decompress(self.compressed))

    @cached_property
    def by_index_key(self) -> dict[str, Entry]:
        return {key: entry for entry in self.entries for key in entry.index_keys()}

    def holding(self, entries: list[Entry]) -> "Chunk":
        """This item with other entries, to be written over it."""
        chunk = Chunk(key=self.key, revision=self.revision, compressed=_compress(entries))
        chunk.entries = entries
        return chunk

    def body(self) -> bytes:
        return self.compressed

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        return cls(compressed=body)


def pack(sid: str, entries: list[Entry], *, most: int = CHUNK_ENTRIES) -> list[Chunk]:
    chunks = []
    for start in range(0, len(entries), most):
        run = entries[start : start + most]
        chunk = Chunk(key=keys.chunk(sid, run[-1].sequence), compressed=b"").holding(run)
        fits = len(chunk.compressed) <= _CHUNK_BYTES or len(run) == 1
        chunks += [chunk] if fits else pack(sid, run, most=(len(run) + 1) // 2)
    return chunks
