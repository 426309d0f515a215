"""One session, opened for one operation, and the commit through which every change to it goes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from holdall_service.aws.concurrency import attempts, batches, in_parallel
from holdall_service.aws.tables import TRANSACTION_ITEMS, Conflict
from holdall_service.operations import jobs
from holdall_service.operations.draft import Draft
from holdall_service.operations.index import Index, Slots
from holdall_service.operations.log import Log
from holdall_service.operations.service import Service
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import Limits
from holdall_service.stored import keys
from holdall_service.stored.chunks import pack
from holdall_service.stored.head import Head
from holdall_service.stored.item import SessionItem
from holdall_service.telemetry import count

Result = TypeVar("Result")

# A commit carries its own index pages when the log is at most this far ahead of them.
_INDEXED_IN_PLACE = 48


def no_such_session(session_id: str) -> Refusal:
    return Refusal(Code.SESSION_NOT_FOUND, f"There is no session '{session_id}' that this token reaches.")


def limits_of(service: Service, head: Head) -> Limits:
    stack = service.settings.limits
    lowered = {name: min(value, getattr(stack, name)) for name, value in head.limits if value is not None}
    return stack.model_copy(update=lowered)


class Session:
    def __init__(self, service: Service, head: Head) -> None:
        self.service = service
        self.head = head
        self.log = Log(service.tables, head.sid)
        self.index = Index(service.tables, self.log, head)

    @classmethod
    def open(cls, service: Service, tenant: str, session_id: str) -> Self:
        return cls(service, _live_head(service, tenant, session_id))

    @classmethod
    def of(cls, service: Service, item: SessionItem) -> Self:
        return cls.open(service, item.tenant, item.session_id)

    @property
    def limits(self) -> Limits:
        return limits_of(self.service, self.head)

    def refresh(self) -> None:
        self.head = _live_head(self.service, self.head.tenant, self.head.session_id)
        self.index.after_their_commit(self.head)

    def commit(self, plan: Callable[[Draft], Result]) -> Result:
        """Writes what `plan` drafts in one transaction, if no other commit has come since the head was read.

        Otherwise the plan runs again, and that includes the case where our own write succeeded unheard. So a
        plan reads what it depends on afresh, and drafts nothing if its change is already there.
        """
        for attempt in attempts():
            if attempt:
                count("CommitRetries")
                self.refresh()
            draft = Draft(self.head, self.limits, self.service.now())
            with suppress(Conflict):
                result = plan(draft)
                self._write(draft)
                break
        in_parallel(partial(jobs.start, self.service), draft.jobs_to_start)
        return result

    def index_the_tail(self) -> None:
        """Lets the index catch up after large commits. Until it has, lookups are slower but still right."""
        target, rewrites = self.head.sequence, self.head.rewrites
        if self.head.indexed == target:
            return
        slots = self.index.unindexed()
        self.index.load(slots.keys())
        groups = batches(sorted(slots), TRANSACTION_ITEMS - 1) or [[]]

        def advance(draft: Draft, part: Mapping[int, Slots], *, is_last: bool) -> None:
            if draft.head.rewrites == rewrites and draft.head.indexed < target:
                draft.pages = self.index.advanced(part)
                if is_last:
                    draft.head.indexed = target

        with suppress(Refusal):
            for group in groups:
                self.commit(partial(advance, part={n: slots[n] for n in group}, is_last=group is groups[-1]))

    def _write(self, draft: Draft) -> None:
        head = draft.head
        if head == self.head and not (draft.items or draft.removed or draft.pages):
            return
        chunks = pack(head.sid, draft.entries)
        if chunks and not draft.pages and head.sequence - head.indexed <= _INDEXED_IN_PLACE:
            slots = self.index.unindexed(chunks)
            if 1 + len(chunks) + len(draft.items) + len(draft.removed) + len(slots) <= TRANSACTION_ITEMS:
                draft.pages = self.index.advanced(slots)
                head.indexed = head.sequence
        self.service.tables.write(
            [head, *chunks, *draft.items.values(), *draft.pages.values()], deletes=draft.removed
        )
        self.head = head
        self.index.after_our_commit(head, chunks, draft.pages)
        count("Events", len(draft.entries))


def _live_head(service: Service, tenant: str, session_id: str) -> Head:
    head = service.tables.get(Head, keys.head(tenant, session_id))
    if head is None or head.state == "deleted":
        raise no_such_session(session_id)
    return head
