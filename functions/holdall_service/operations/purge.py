"""Purging an attachment: one commit makes it unreachable, and a scrub then erases every trace of it.

Its events keep their place in the log, without names or hashes. Bytes that another file shares stay.
"""

from dataclasses import replace
from functools import partial

from holdall_service.aws.concurrency import in_parallel
from holdall_service.operations import archives, files, jobs, settlement
from holdall_service.operations.draft import Draft
from holdall_service.operations.service import Service
from holdall_service.operations.session import Session
from holdall_service.stored import keys
from holdall_service.stored.chunks import Chunk
from holdall_service.stored.entries import Blob, Entry, FileEntry, id_key
from holdall_service.stored.work import Job, UploadItem
from holdall_service.telemetry import logger

# Each entry may bring a chunk, an upload and two index pages into a transaction of 100 items.
_ENTRIES_PER_COMMIT = 20


def purge(session: Session, attachment_id: str) -> None:
    drafted = False

    def plan(draft: Draft) -> Job | None:
        nonlocal drafted
        key = id_key(attachment_id)
        latest = session.index.find([key]).get(key) if files.is_id(attachment_id) else None
        if latest is None or latest.blob is None:
            if drafted:
                return None
            raise files.no_such_attachment(attachment_id)
        drafted = True
        version = latest.version + 1
        draft.append(replace(latest.scrubbed(), change="deleted", version=version, first_version=version + 1))
        draft.head.files -= latest.listed
        return draft.add_job("scrub", str(draft.head.sequence))

    job = session.commit(plan)
    logger.info(
        "Purged an attachment",
        audit="purge",
        tenant=session.head.tenant,
        session_id=session.head.session_id,
        attachment_id=attachment_id,
    )
    if job:
        jobs.run(session.service, job.key, lambda _: SCRUB)


class _WholeLog:
    """The log in memory, read again only if someone else rewrites it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._chunks: dict[int, Chunk] = {}
        self._rewrites = session.head.rewrites

    def current(self) -> dict[int, Chunk]:
        head = self._session.head
        if head.rewrites != self._rewrites:
            self._chunks, self._rewrites = {}, head.rewrites
        newer = self._session.log.chunks(max(self._chunks, default=0), head.sequence)
        self._chunks |= {chunk.last_sequence: chunk for chunk in newer}
        return self._chunks

    def rewrote(self, chunks: list[Chunk]) -> None:
        self._chunks |= {chunk.last_sequence: chunk for chunk in chunks}
        self._rewrites += 1


def _scrub(service: Service, job: Job) -> None:
    session = Session.of(service, job)
    log = _WholeLog(session)
    while step := session.commit(partial(_scrub_some, session, log)):
        rewritten, released = step
        log.rewrote(rewritten)
        in_parallel(partial(settlement.discard, service), released)
    # Archives and spilled answers may hold the file or its name.
    archives.drop_before(service, job.sid, int(job.subject))
    service.bucket.delete_all(keys.in_bucket(keys.SPILLS, job.sid))


def _scrub_some(
    session: Session, log: _WholeLog, draft: Draft
) -> tuple[list[Chunk], list[UploadItem]] | None:
    chunks = log.current()
    placed = [
        (place, entry)
        for place, chunk in chunks.items()
        for entry in chunk.entries
        if isinstance(entry, FileEntry)
    ]
    first_versions = {entry.attachment_id: entry.first_version for _, entry in placed}
    purged = [
        (place, each)
        for place, each in placed
        if each.blob and each.version < first_versions[each.attachment_id]
    ]
    doomed = {entry.sequence: entry for _, entry in purged[:_ENTRIES_PER_COMMIT]}
    if not doomed:
        return None

    def scrubbed(entry: Entry) -> Entry:
        return doomed[entry.sequence].scrubbed() if entry.sequence in doomed else entry

    rewritten = [
        chunks[place].holding([scrubbed(entry) for entry in chunks[place].entries])
        for place in {place for place, entry in purged if entry.sequence in doomed}
    ]
    survivors = [(place, entry) for place, entry in placed if entry.sequence not in doomed]
    # Each index key goes back to the last entry that still has it, or away.
    places = {key: 0 for entry in doomed.values() for key in entry.index_keys()}
    places |= {key: place for place, entry in survivors for key in entry.index_keys() if key in places}
    draft.pages = session.index.overwritten(session.index.by_page(places))
    freed = {entry.content for entry in doomed.values()} - {entry.blob for _, entry in survivors}
    draft.head.rewrites += 1
    draft.head.versions -= sum(entry.change != "deleted" for entry in doomed.values())
    draft.put(*rewritten)
    return rewritten, _release(session, draft, freed)


def _release(session: Session, draft: Draft, freed: set[Blob]) -> list[UploadItem]:
    """Gives up the claims on these bytes. If we die before deleting them, the sweeper does."""
    draft.head.stored_bytes -= sum(blob.size for blob in freed)
    uploads = list(settlement.load(session, {blob.object_id for blob in freed}).values())
    for upload in uploads:
        upload.holds_object, upload.due_at = False, draft.now
    draft.put(*uploads)
    return uploads


SCRUB = jobs.Task(_scrub)
