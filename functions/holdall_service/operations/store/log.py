"""Reading a session's log, which is the one record of what the session holds."""

from collections.abc import Iterable, Iterator

from holdall_service.aws.concurrency import attempts
from holdall_service.aws.tables import Tables
from holdall_service.items import keys
from holdall_service.items.chunks import CHUNK_ENTRIES, Chunk
from holdall_service.items.entries import Entry
from holdall_service.protocol.errors import Code, Refusal


class Log:
    """A read can see part of a transaction, so nothing here returns an entry that follows a gap."""

    def __init__(self, tables: Tables, sid: str) -> None:
        self._tables = tables
        self._sid = sid

    def visible(self, after: int, through: int) -> Iterator[Chunk]:
        """The unbroken run of chunks that hold the events in this range, as far as it exists now."""
        first, last = keys.chunk(self._sid, after + 1), keys.chunk(self._sid, through + CHUNK_ENTRIES - 1)
        for chunk in self._tables.query(Chunk, keys.log(self._sid), first=first.sk, last=last.sk):
            if after >= through or chunk.first_sequence > after + 1:
                return
            after = chunk.last_sequence
            yield chunk

    def chunks(self, after: int, through: int) -> Iterator[Chunk]:
        """Every chunk of a range that the head says is committed."""
        if after >= through:
            return
        for _ in self._read_attempts():
            for chunk in self.visible(after, through):
                after = chunk.last_sequence
                yield chunk
            if after >= through:
                return

    def entries(self, after: int, through: int) -> Iterator[Entry]:
        for chunk in self.chunks(after, through):
            yield from (entry for entry in chunk.entries if after < entry.sequence <= through)

    def chunks_at(self, last_sequences: Iterable[int]) -> list[Chunk]:
        wanted = {keys.chunk(self._sid, last) for last in last_sequences}
        found: dict[keys.Key, Chunk] = {}
        for _ in self._read_attempts():
            found |= self._tables.get_many(Chunk, wanted - found.keys())
            if len(found) == len(wanted):
                break
        return list(found.values())

    def _read_attempts(self) -> Iterator[int]:
        for attempt in attempts():
            # A commit shows within milliseconds. A chunk that stays missing is being erased.
            if attempt > 7:
                raise Refusal(Code.BUSY, "Part of the session's log could not be read. Try again.")
            yield attempt
