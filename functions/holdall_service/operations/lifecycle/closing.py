"""Closing a session: it takes nothing new, its pending uploads fail, and its archive is built."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from holdall_service.aws.concurrency import batches
from holdall_service.items import keys
from holdall_service.items.entries import SessionEntry, id_key
from holdall_service.items.job import Job
from holdall_service.items.work import UploadItem
from holdall_service.operations.archives import archives
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.lifecycle import purge
from holdall_service.operations.store import jobs
from holdall_service.operations.store.catalog import items_of
from holdall_service.operations.store.draft import Draft, session_closed
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.protocol.names import UPLOADS_FOLDER

_CLEANED_PER_COMMIT = 1000
_DAY_SECONDS = 24 * 3600


def close(session: Session, *, if_quiet_since: float | None = None) -> None:
    def plan(draft: Draft) -> Job | None:
        head = draft.head
        if head.state != "open" or (if_quiet_since is not None and head.active_at > if_quiet_since):
            return None
        draft.require_no_edit()
        head.state, head.closed_at = "closed", draft.now
        head.due_at = draft.now + head.retention_days * _DAY_SECONDS if head.retention_days else None
        draft.append(SessionEntry(state="closed"))
        archives.draft_closing_archive(draft)
        return draft.add_job("close") if head.pending_uploads else None

    if job := session.commit(plan):
        jobs.run(session.service, job.key, lambda _: FINISH_CLOSING)
        session.refresh()


def _cancel_uploads(service: Service, job: Job) -> None:
    uploads = items_of(service, job.sid, keys.UPLOAD, UploadItem)
    outcomes = {upload.upload_id: session_closed() for upload in uploads if not upload.settled}
    settlement.settle(Session.of(service, job), outcomes, even_staged=True)


def _clean(service: Service, job: Job) -> None:
    """Purges uploads for `clean_on_close`. Only the commit that publishes the closing archive starts it."""
    session = Session.of(service, job)
    held = sorted(Manifest(session).entries(UPLOADS_FOLDER), key=attrgetter("sequence"))
    uploads = [id_key(entry.attachment_id) for entry in held if not entry.path]

    def plan(draft: Draft, group: Sequence[str], *, is_last: bool) -> None:
        found = session.index.find(group)
        for latest in filter(lambda each: each.listed, map(found.__getitem__, group)):
            purge.draft_purge(draft, latest, cleaned=True)
        if is_last:
            draft.start_job("scrub", str(draft.head.sequence))

    groups = batches(uploads, _CLEANED_PER_COMMIT)
    for group in groups:
        session.commit(partial(plan, group=group, is_last=group is groups[-1]))


FINISH_CLOSING = jobs.Task(_cancel_uploads)
CLEAN = jobs.Task(_clean)
