"""Asking for a session's zip, and publishing it. Requests for the same files share one build."""

import secrets
import time

from holdall_service.content.disposition import content_disposition
from holdall_service.operations import jobs
from holdall_service.operations.draft import Draft
from holdall_service.operations.files import is_id
from holdall_service.operations.inventory import items_of
from holdall_service.operations.service import Service
from holdall_service.operations.session import Session
from holdall_service.protocol.archives import Archive
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.stored import keys
from holdall_service.stored.entries import ArchiveEntry
from holdall_service.stored.work import ArchiveItem, Job
from holdall_service.telemetry import MetricUnit, count

# The bucket's lifecycle rule removes the object a day after this, so a link is never to a missing one.
_CACHE_SECONDS = 24 * 3600


def request(session: Session) -> Archive:
    return _describe(session, session.commit(lambda draft: draft_request(session, draft)))


def draft_request(session: Session, draft: Draft) -> ArchiveItem:
    head = draft.head
    archive_id = head.derive("archive", str(head.files_sequence))
    archive = _load(session, archive_id)
    if archive and archive.state != "failed" and not _expired(archive, draft.now):
        return archive
    archive = ArchiveItem(
        key=keys.owned(head.sid, keys.ARCHIVE, archive_id),
        revision=archive and archive.revision,
        **draft.owner,
        archive_id=archive_id,
        sequence=head.files_sequence,
    )
    draft.put(archive)
    draft.start_job("archive", archive_id)
    return archive


def status(session: Session, archive_id: str) -> Archive:
    archive = _load(session, archive_id) if is_id(archive_id) else None
    if archive is None or _expired(archive, session.service.now()):
        raise Refusal(
            Code.ARCHIVE_NOT_FOUND,
            "There is no such archive. It may have expired or been purged: ask for a new one.",
        )
    return _describe(session, archive)


def wait(session: Session, archive: Archive, *, seconds: float) -> Archive:
    deadline, pause = time.monotonic() + seconds, 0.02
    while archive.state == "building" and time.monotonic() + pause < deadline:
        time.sleep(pause)
        pause = min(0.5, pause * 1.3)
        archive = status(session, archive.archive_id)
    return archive


def drop(service: Service, archive: ArchiveItem) -> None:
    if archive.object_key:
        service.bucket.delete(archive.object_key)
    service.tables.write([], deletes=[archive])


def drop_before(service: Service, sid: str, sequence: int) -> None:
    """Removes every archive of the session as it was before that event, built or half-built."""
    archives = items_of(service, sid, keys.ARCHIVE, ArchiveItem)
    service.tables.remove(archive.key for archive in archives if archive.sequence < sequence)
    prefix = keys.in_bucket(keys.ARCHIVES, sid)
    service.bucket.delete_all(prefix, before=keys.archive_object(sid, sequence))


def _load(session: Session, archive_id: str) -> ArchiveItem | None:
    return session.service.tables.get(ArchiveItem, keys.owned(session.head.sid, keys.ARCHIVE, archive_id))


def _expired(archive: ArchiveItem, now: float) -> bool:
    return archive.due_at is not None and archive.due_at <= now


def _describe(session: Session, archive: ArchiveItem) -> Archive:
    url = archive.object_key and session.service.presigner.get(
        archive.object_key,
        content_type="application/zip",
        disposition=content_disposition(f"session_{archive.session_id}.zip", inline=False),
    )
    return Archive(
        archive_id=archive.archive_id,
        state=archive.state,
        sequence=archive.sequence,
        size=archive.size,
        url=url,
        error=archive.error,
    )


def _build(service: Service, job: Job) -> None:
    # Only the worker builds archives, so only the worker loads the zip code.
    from holdall_service.operations.zipping import write_zip

    session = Session.of(service, job)
    archive = _load(session, job.subject)
    if archive is None or archive.state != "building":
        return
    object_key = keys.archive_object(job.sid, archive.sequence, f"{secrets.token_hex(16)}.zip")
    size = write_zip(session, archive.sequence, object_key)
    count("ArchiveBytes", size, unit=MetricUnit.Bytes)
    try:
        published = _finish(session, job, state="ready", object_key=object_key, size=size)
    except Refusal as refusal:
        if refusal.code != Code.SESSION_NOT_FOUND:
            raise
        published = None
    if published is None or published.object_key != object_key:
        service.bucket.delete(object_key)


def _give_up(service: Service, job: Job) -> None:
    failure = Refusal(
        Code.ARCHIVE_FAILED, "The archive could not be built. Ask again; the logs have the cause."
    )
    _finish(Session.of(service, job), job, state="failed", error=failure.problem)


def _finish(session: Session, job: Job, **outcome: object) -> ArchiveItem | None:
    """Publishes the outcome, unless a purge or another worker came first."""

    def plan(draft: Draft) -> ArchiveItem | None:
        archive = _load(session, job.subject)
        if archive and archive.state == "building":
            archive = archive.model_copy(update={**outcome, "due_at": draft.now + _CACHE_SECONDS})
            assert archive.state != "building"
            draft.put(archive)
            draft.append(
                ArchiveEntry(
                    archive_id=archive.archive_id, state=archive.state, archive_sequence=archive.sequence
                )
            )
        return archive

    return session.commit(plan)


BUILD = jobs.Task(_build, _give_up)
