"""Letting the index catch up after large commits. Until it has, lookups are slower but still right."""

import time
from contextlib import suppress

from holdall_service.aws.concurrency import batches, in_parallel
from holdall_service.aws.tables import Conflict
from holdall_service.items.job import Job
from holdall_service.operations.store import jobs
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session

_LONGEST_GATHERING = 5
_ROUNDS = 50


def _follow(service: Service, job: Job) -> float | None:
    for _ in range(_ROUNDS):
        with suppress(Conflict):
            if _catch_up(_after_the_burst(Session.of(service, job))):
                return None
    return service.now()


def _after_the_burst(session: Session) -> Session:
    for _ in range(_LONGEST_GATHERING):
        before = session.head.sequence
        time.sleep(session.service.tunables.index_delay_seconds)
        session.refresh()
        if session.head.sequence == before:
            break
    return session


def _catch_up(session: Session) -> bool:
    """Writes pages without the head's lock, so that it holds up no writer."""
    target, rewrites = session.head.sequence, session.head.rewrites
    pages = session.index.advanced(session.index.unindexed())
    # A purge before this read shows here. One after it changes its pages, which fails our writes.
    session.refresh()
    if session.head.rewrites != rewrites:
        return False
    in_parallel(
        session.service.tables.write,
        batches(list(pages.values()), session.service.tunables.index_pages_per_write),
        workers=4,
    )

    def plan(draft: Draft) -> bool:
        draft.head.indexed = max(draft.head.indexed, target)
        draft.head.indexing = draft.head.indexed < draft.head.sequence
        return not draft.head.indexing

    return session.commit(plan)


FOLLOW = jobs.Task(_follow)
