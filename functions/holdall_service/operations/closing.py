"""Closing a session: it takes nothing new, its pending uploads fail, and its archive is built."""

from holdall_service.operations import archives, jobs, settlement
from holdall_service.operations.draft import Draft, session_closed
from holdall_service.operations.inventory import items_of
from holdall_service.operations.service import Service
from holdall_service.operations.session import Session
from holdall_service.stored import keys
from holdall_service.stored.entries import SessionEntry
from holdall_service.stored.work import Job, UploadItem


def close(session: Session) -> None:
    def plan(draft: Draft) -> Job | None:
        if draft.head.state != "open":
            return None
        draft.head.state = "closed"
        draft.append(SessionEntry(state="closed"))
        archives.draft_request(session, draft)
        return draft.add_job("close") if draft.head.pending_uploads else None

    if job := session.commit(plan):
        jobs.run(session.service, job.key, lambda _: FINISH_CLOSING)
        session.refresh()


def _cancel_uploads(service: Service, job: Job) -> None:
    uploads = items_of(service, job.sid, keys.UPLOAD, UploadItem)
    outcomes = {upload.upload_id: session_closed() for upload in uploads if not upload.settled}
    settlement.settle(Session.of(service, job), outcomes)


FINISH_CLOSING = jobs.Task(_cancel_uploads)
