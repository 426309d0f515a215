"""Deleting a session: it is unreachable at once, and a job then removes all that it held."""

import itertools

from holdall_service.aws.concurrency import in_parallel
from holdall_service.operations import broadcast, jobs
from holdall_service.operations.draft import Draft
from holdall_service.operations.service import Service
from holdall_service.operations.session import Session, no_such_session
from holdall_service.stored import keys
from holdall_service.stored.head import Head
from holdall_service.stored.sockets import Subscription
from holdall_service.stored.work import Job
from holdall_service.telemetry import logger

# A function that began before the deletion has ended by then.
_LATE_WRITER_SECONDS = 900 + 60


def delete(session: Session, *, reason: str = "request") -> None:
    def plan(draft: Draft) -> None:
        old = draft.head
        draft.head = Head(
            key=old.key, revision=old.revision, **draft.owner, salt="", state="deleted", created_at=0
        )
        draft.start_job("erase", str(draft.now))

    session.commit(plan)
    logger.info(
        "Deleted a session",
        audit="delete",
        reason=reason,
        tenant=session.head.tenant,
        session_id=session.head.session_id,
    )


def _erase(service: Service, job: Job) -> float | None:
    """Runs at once, and again when every late writer has had its turn."""
    started_at = service.now()
    reason = no_such_session(job.session_id)
    subscriptions = list(service.tables.query(Subscription, keys.subscriptions(job.sid)))
    in_parallel(lambda each: broadcast.end(service, job.sid, each.connection_id, reason), subscriptions)
    service.tables.remove([keys.directory(job.tenant).key(job.session_id)])

    def empty(partition: keys.Partition) -> None:
        doomed = (key for key in service.tables.keys_in(partition) if key != job.key)
        while batch := list(itertools.islice(doomed, 1000)):
            service.tables.remove(batch)

    # Claims go before objects, so that the bucket's event removes an object that lands in between.
    in_parallel(
        empty, [*keys.shards(job.sid), keys.turns(job.sid), keys.log(job.sid), keys.bells(job.sid)], workers=8
    )
    for area in keys.AREAS:
        service.bucket.delete_all(keys.in_bucket(area, job.sid))
    quiet_at = float(job.subject) + service.settings.upload_url_seconds + _LATE_WRITER_SECONDS
    return quiet_at if started_at < quiet_at else None


ERASE = jobs.Task(_erase)
