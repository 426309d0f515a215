"""Purging attachments: one commit makes them unreachable, and a scrub then erases every trace."""

import secrets
from dataclasses import replace

from holdall_service.items import keys
from holdall_service.items.entries import FileEntry, cited_key, id_key, version_key
from holdall_service.items.job import Job
from holdall_service.items.work import Receipt
from holdall_service.operations.archives import archives
from holdall_service.operations.files import files
from holdall_service.operations.lifecycle import scrubbing
from holdall_service.operations.store import jobs
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.receipts import require_repeat
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.telemetry import logger

# A longer history may take more than a request's time to erase, so a worker does it.
_VERSIONS_SCRUBBED_INLINE = 100


def purge(session: Session, attachment_id: str, *, is_admin: bool, idempotency_key: str | None) -> None:
    """A path keeps its id after a purge, so only the receipt stops a retry from purging newer versions."""
    head = session.head
    request = head.derive("purge", attachment_id)
    receipt_key = keys.owned(
        head.sid, keys.RECEIPT, head.derive("purge receipt", idempotency_key or secrets.token_hex())
    )

    def plan(draft: Draft) -> Job | None:
        key = id_key(attachment_id)
        latest = session.index.find([key]).get(key) if files.is_id(attachment_id) else None
        if receipt := session.service.tables.get(Receipt, receipt_key):
            require_repeat(receipt, request, draft)
            return None
        if latest is None or not (latest.blob or latest.cleaned):
            raise files.no_such_attachment(attachment_id)
        if not is_admin and (latest.path or latest.cleaned):
            raise Refusal(Code.FORBIDDEN, "Purging this file needs a token with the 'admin' scope.")
        if not is_admin and session.index.find_messages([cited_key(attachment_id)]):
            raise Refusal(Code.FORBIDDEN, "A message cites this file, so purging it needs the 'admin' scope.")
        after = draft.head.sequence
        to_scrub = latest.version - latest.first_version
        draft_purge(draft, latest)
        for source, through in _earlier_names(session, latest):
            to_scrub += through - source.first_version + 1
            _draft_purge_through(draft, source, through)
        draft.put(Receipt(key=receipt_key, request=request, after=after, through=draft.head.sequence))
        if draft.head.closing_archive:
            archives.draft_closing_archive(draft)
        if to_scrub < _VERSIONS_SCRUBBED_INLINE:
            return draft.add_job("scrub", str(draft.head.sequence))
        draft.start_job("scrub", str(draft.head.sequence))
        return None

    job = session.commit(plan)
    logger.info(
        "Purged an attachment",
        audit="purge",
        tenant=session.head.tenant,
        session_id=session.head.session_id,
        attachment_id=attachment_id,
    )
    if job:
        jobs.run(session.service, job.key, lambda _: scrubbing.SCRUB)


def draft_purge(draft: Draft, latest: FileEntry, *, cleaned: bool = False) -> None:
    version = latest.version + 1
    marker = replace(
        latest.scrubbed(),
        change="deleted",
        node_id=None,
        batch=None,
        action=None,
        cleaned=cleaned or None,
        version=version,
        first_version=version + 1,
    )
    draft.append(marker)
    draft.head.files -= latest.listed
    draft.head.purged_at = marker.sequence


def _earlier_names(session: Session, purged: FileEntry) -> list[tuple[FileEntry, int]]:
    """Each path that the file was moved from: its latest entry, and its last version that is this file's."""
    found: dict[str, tuple[FileEntry, int]] = {purged.attachment_id: (purged, purged.version)}
    unread = list(found.values())
    while unread:
        versions = session.index.find(
            version_key(latest.attachment_id, version)
            for latest, through in unread
            if latest.was_moved_to
            for version in range(latest.first_version, through + 1)
        )
        moves = sorted(each.moved_from for each in versions.values() if each.moved_from)
        sources = session.index.find(id_key(source) for source, _ in moves)
        # The version after the one that was moved is the move's deletion, which names the same bytes.
        further = {
            source: (latest, min(version + 1, latest.version))
            for source, version in moves
            if (latest := sources.get(id_key(source))) and version >= latest.first_version
        }
        unread = [
            each for source, each in further.items() if source not in found or found[source][1] < each[1]
        ]
        found |= {latest.attachment_id: (latest, through) for latest, through in unread}
    return list(found.values())[1:]


def _draft_purge_through(draft: Draft, latest: FileEntry, version: int) -> None:
    """If the path has held another file since, its latest entry is repeated with a later `first_version`."""
    if version == latest.version:
        draft_purge(draft, latest)
        return
    again = replace(
        latest,
        change="updated" if latest.present else "deleted",
        version=latest.version + 1,
        first_version=version + 1,
        node_id=None,
        batch=None,
        action="purge",
        moved_from=None,
        mtime_ns=latest.modified_ns,
    )
    draft.append(again)
    draft.head.versions += again.present
    draft.head.purged_at = again.sequence
