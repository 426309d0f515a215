"""A run of log entries as one Events item, keyed by its last sequence."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

from isal import isal_zlib
from pydantic import TypeAdapter

from holdall_service.stored import keys
from holdall_service.stored.entries import Entry
from holdall_service.stored.item import Item, SessionItem

CHUNK_ENTRIES = 128
# An item may be 400 KB. A purge rewrites dozens in one transaction, which may be 4 MB.
_CHUNK_BYTES = 64_000


@dataclass(frozen=True, slots=True)
class Run:
    """A stream record names only the item, so the item names its session."""

    tenant: str
    session_id: str
    entries: list[Entry]


@cache
def _codec() -> TypeAdapter[Run]:
    return TypeAdapter(Run)


class Chunk(Item):
    compressed: bytes

    @property
    def last_sequence(self) -> int:
        return int(self.key.sk)

    @cached_property
    def run(self) -> Run:
        return _codec().validate_json(isal_zlib.decompress(self.compressed))

    @property
    def entries(self) -> list[Entry]:
        return self.run.entries

    @cached_property
    def by_index_key(self) -> dict[str, Entry]:
        return {key: entry for entry in self.entries for key in entry.index_keys()}

    def holding(self, entries: list[Entry]) -> "Chunk":
        """This item with other entries, to be written over it."""
        return Chunk.of(replace(self.run, entries=entries), key=self.key, revision=self.revision)

    @classmethod
    def of(cls, run: Run, *, key: keys.Key, revision: str | None = None) -> Self:
        chunk = cls(
            key=key,
            revision=revision,
            compressed=isal_zlib.compress(_codec().dump_json(run, exclude_none=True), 2),
        )
        chunk.run = run
        return chunk

    def body(self) -> bytes:
        return self.compressed

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        return cls(compressed=body)


def pack(owner: SessionItem, entries: list[Entry], *, most: int = CHUNK_ENTRIES) -> list[Chunk]:
    chunks = []
    for start in range(0, len(entries), most):
        run = entries[start : start + most]
        chunk = Chunk.of(
            Run(owner.tenant, owner.session_id, run), key=keys.chunk(owner.sid, run[-1].sequence)
        )
        fits = len(chunk.compressed) <= _CHUNK_BYTES or len(run) == 1
        chunks += [chunk] if fits else pack(owner, run, most=(len(run) + 1) // 2)
    return chunks
