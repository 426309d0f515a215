"""The writer queue: writers to a busy session commit in order of arrival, so that none is starved.

The queue is only advisory. Correctness rests on the compare-and-swap on the head alone.
"""

import secrets
import time
from contextlib import suppress

from holdall_service.aws.tables import Conflict
from holdall_service.items import keys
from holdall_service.items.item import Item
from holdall_service.operations.store.service import Service
from holdall_service.protocol.errors import Code, Refusal

_WAIT_SECONDS = 20
_QUICKEST_COMMIT_SECONDS, _SLOWEST_COMMIT_SECONDS = 0.03, 0.25


class QueuePlace:
    """A context manager. The writer joins the queue at its first `wait`."""

    def __init__(self, service: Service, sid: str) -> None:
        self._tables = service.tables
        self._stalled_seconds = service.tunables.stalled_writer_seconds
        self._queue = keys.writer_queue(sid)
        self._own_key: keys.Key | None = None
        self.had_to_wait = False

    def __enter__(self) -> "QueuePlace":
        return self

    def __exit__(self, *_: object) -> None:
        if self._own_key:
            # Must not raise, since the commit may have succeeded. The next writer removes a leftover item.
            with suppress(Exception):
                self._tables.remove([self._own_key])

    def wait(self) -> None:
        if self._own_key:
            return
        self._own_key = self._queue.key(f"{time.time():017.6f}#{secrets.token_hex(4)}")
        with suppress(Conflict):
            self._tables.write([Item(key=self._own_key)])
        started = first_since = time.monotonic()
        first, longest = None, 0
        while ahead := self._ahead():
            now, self.had_to_wait = time.monotonic(), True
            if now - started > _WAIT_SECONDS:
                raise Refusal(Code.BUSY, "The session is taking more writes than it can order. Try again.")
            if ahead[0] != first:
                first, first_since = ahead[0], now
            elif now - first_since > self._stalled_seconds:
                self._tables.remove([first])
            longest = max(longest, len(ahead))
            # Each check costs a read, so sleep for most of the time that the writers ahead should take.
            pace = (now - started) / (longest - len(ahead) + 1)
            commit_seconds = min(max(pace, _QUICKEST_COMMIT_SECONDS), _SLOWEST_COMMIT_SECONDS)
            time.sleep(min(1.5, commit_seconds * (len(ahead) - 0.6) * 0.8))

    def _ahead(self) -> list[keys.Key]:
        assert self._own_key
        queued = list(self._tables.keys_in(self._queue, last=self._own_key.sk))
        oldest_alive = self._queue.key(f"{time.time() - 2 * _WAIT_SECONDS:017.6f}")
        self._tables.remove(each for each in queued if each < oldest_alive)
        return [each for each in queued if oldest_alive <= each < self._own_key]
