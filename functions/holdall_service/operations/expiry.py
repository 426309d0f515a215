"""What time does to a session: an idle one closes, and a closed one is deleted after its retention."""

from holdall_service.operations import closing, erasure, ingest
from holdall_service.operations.draft import Draft
from holdall_service.operations.inventory import items_of
from holdall_service.operations.service import Service
from holdall_service.operations.session import Session
from holdall_service.stored import keys
from holdall_service.stored.head import Head
from holdall_service.stored.work import UploadItem


def revisit(service: Service, head: Head) -> None:
    """Commits do not move the head's due time, which would cost each one two more writes. This does."""
    session = Session(service, head)
    if head.state == "closed":
        erasure.delete(session, reason="retention")
        return
    quiet_since = max([head.active_at, *_upload_activity(service, head)])
    if quiet_since + head.idle_seconds <= service.now():
        closing.close(session, if_quiet_since=quiet_since)
        return

    def postpone(draft: Draft) -> None:
        if draft.head.state == "open":
            draft.head.due_at = quiet_since + head.idle_seconds

    session.commit(postpone)


def _upload_activity(service: Service, head: Head) -> list[float]:
    """Closing would cancel an upload whose parts are still arriving."""
    uploads = items_of(service, head.sid, keys.UPLOAD, UploadItem) if head.pending_uploads else []
    return [
        service.now() if each.state == "verifying" else ingest.last_activity(service, each)
        for each in uploads
        if not each.settled
    ]
