"""Session expiry: an idle one closes, and a closed one is deleted after its retention."""

from holdall_service.items import keys
from holdall_service.items.head import Head
from holdall_service.items.work import UploadItem
from holdall_service.operations.lifecycle import closing, erasure
from holdall_service.operations.store.catalog import items_of
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import ingest


def revisit(service: Service, head: Head) -> None:
    """Closes, deletes or postpones a due session. Postponing in each commit would cost two more writes."""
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
