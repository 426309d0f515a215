"""Asking for a session's zip. Requests for the same files share one build."""

import time

from holdall_service.content.disposition import content_disposition
from holdall_service.items import keys
from holdall_service.items.head import Head
from holdall_service.items.work import ArchiveItem
from holdall_service.operations.files import points
from holdall_service.operations.files.files import is_id
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.catalog import items_of
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.protocol.archives import Archive, NewArchive
from holdall_service.protocol.errors import Code, Refusal

# The bucket's lifecycle rule removes the object a day after this, so a link is never to a missing one.
CACHE_SECONDS = 24 * 3600
EVERYTHING = NewArchive()


def request(session: Session, wanted: NewArchive = EVERYTHING) -> Archive:
    if wanted.at is not None:
        wanted = wanted.model_copy(update={"at": points.sequence_of(session, wanted.at)})

    def plan(draft: Draft) -> ArchiveItem:
        head = draft.head
        if isinstance(wanted.at, int):
            Manifest(session, wanted.at).require_kept()
        if head.closing_archive and wanted == EVERYTHING:
            archive_id, closing = head.closing_archive, True
        else:
            archive_id, closing = (
                head.derive(
                    "archive", str(_sequence(head, wanted)), wanted.model_dump_json(exclude_none=True)
                ),
                False,
            )
        stored = _read_item(session, archive_id)
        if stored and stored.state != "failed" and _is_current(session, stored):
            return stored
        return _start(draft, archive_id, wanted, closing=closing, replacing=stored)

    return _describe(session, session.commit(plan))


def draft_closing_archive(draft: Draft) -> None:
    """Starts a new closing archive, which replaces any earlier one."""
    draft.head.closing_archive = draft.head.derive("closing archive", str(draft.head.sequence))
    _start(draft, draft.head.closing_archive, EVERYTHING, closing=True, replacing=None)


def load(session: Session, archive_id: str) -> ArchiveItem | None:
    """None also for one that has expired, or that holds a file which has been purged since."""
    archive = _read_item(session, archive_id) if is_id(archive_id) else None
    return archive if archive and _is_current(session, archive) else None


def wait(session: Session, archive_id: str, *, seconds: float) -> Archive:
    """The archive once it is no longer being built, or as it is when time is up."""
    started = time.monotonic()
    while archive := load(session, archive_id):
        waited = time.monotonic() - started
        # A pause adds at most 2% to a wait of a second or more.
        pause = max(0.02, waited / 50)
        if archive.state != "building" or waited + pause > seconds:
            return _describe(session, archive)
        time.sleep(pause)
    raise Refusal(
        Code.ARCHIVE_NOT_FOUND,
        "There is no such archive. It may have expired or been purged: ask for a new one.",
    )


def drop(service: Service, archive: ArchiveItem) -> None:
    if archive.object_key:
        service.bucket.delete(archive.object_key)
    service.tables.write([], deletes=[archive])


def drop_before(session: Session, sequence: int) -> None:
    """Removes every archive of the session as it was before that event, built or half-built."""
    service, head = session.service, session.head
    stale = (
        each for each in items_of(service, head.sid, keys.ARCHIVE, ArchiveItem) if each.sequence < sequence
    )
    service.tables.remove(each.key for each in stale if each.archive_id != head.closing_archive)
    # After `clean_on_close`, uploads exist only in the archive, so it stays until its replacement is ready.
    first_kept = {
        keys.ARCHIVES: keys.archive_object(keys.ARCHIVES, head.sid, sequence),
        keys.CLOSED: head.cleaned_archive or keys.archive_object(keys.CLOSED, head.sid, sequence),
    }
    for area, key in first_kept.items():
        service.bucket.delete_all(keys.in_bucket(area, head.sid), before=key)


def awaits_replacement(session: Session) -> bool:
    """Whether, after `clean_on_close`, the only copy of the uploads is a zip from before the last purge."""
    head = session.head
    if not (head.cleaned_archive and head.closing_archive):
        return False
    current = _read_item(session, head.closing_archive)
    return current is None or current.object_key != head.cleaned_archive


def _start(
    draft: Draft, archive_id: str, wanted: NewArchive, *, closing: bool, replacing: ArchiveItem | None
) -> ArchiveItem:
    archive = ArchiveItem(
        key=keys.owned(draft.head.sid, keys.ARCHIVE, archive_id),
        revision=replacing and replacing.revision,
        **draft.session_fields,
        archive_id=archive_id,
        sequence=_sequence(draft.head, wanted),
        wanted=wanted,
        closing=closing,
    )
    draft.put(archive)
    draft.start_job("archive", archive_id)
    return archive


def _sequence(head: Head, wanted: NewArchive) -> int:
    """What an archive of an earlier point holds changes only with a purge."""
    return head.files_sequence if wanted.at is None else max(int(wanted.at), head.purged_at)


def _read_item(session: Session, archive_id: str) -> ArchiveItem | None:
    return session.service.tables.get(ArchiveItem, keys.owned(session.head.sid, keys.ARCHIVE, archive_id))


def _is_current(session: Session, archive: ArchiveItem) -> bool:
    if archive.closing:
        return archive.archive_id == session.head.closing_archive
    has_expired = archive.due_at is not None and archive.due_at <= session.service.now()
    return not has_expired and archive.sequence >= session.head.purged_at


def _describe(session: Session, archive: ArchiveItem) -> Archive:
    url = archive.object_key and session.service.presigner.get(
        archive.object_key,
        content_type="application/zip",
        disposition=content_disposition(f"session_{archive.session_id}.zip", inline=False),
    )
    return Archive(
        archive_id=archive.archive_id,
        state=archive.state,
        sequence=archive.shown_sequence,
        progress=archive.progress,
        closing=archive.closing,
        size=archive.size,
        etag=archive.object_key and session.head.derive("etag", archive.object_key),
        url=url,
        error=archive.error,
    )
