"""Starting and stopping the worker that reads a large upload while its last parts are still being sent.

A hash's state cannot be saved, so a worker that stops has read in vain. It therefore starts only when what is
left to send will take about as long as reading the whole. The upload stays `pending` meanwhile.
"""

from collections.abc import Sequence
from functools import partial

from holdall_service.items.entries import Blob
from holdall_service.items.work import UploadItem
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import parts, settlement
from holdall_service.protocol.uploads import is_time_to_read

_MOST_EARLY_READS = 3
# The pace is taken from this many of the latest parts, so that an earlier pause does not count.
_RECENT_PARTS = 24


def may_start(service: Service, upload: UploadItem) -> bool:
    return (
        upload.state == "pending"
        and upload.in_parts
        and upload.size > service.tunables.verified_in_request_bytes
        and not (upload.is_read_early or upload.examined)
        and upload.early_reads < _MOST_EARLY_READS
    )


def is_due(service: Service, upload: UploadItem) -> bool:
    """For a client that does not say when: judges by the times at which its parts were stored."""
    times = sorted(parts.arrived(service, upload).values())
    left, recent = len(parts.sizes(upload)) - len(times), times[-_RECENT_PARTS:]
    if not left or len(recent) < 2:
        return False
    # S3 gives these times in whole seconds.
    seconds_each = (recent[-1] - recent[0] + 1) / len(recent)
    seconds_left = recent[-1] + 1 + left * seconds_each - service.now()
    # If the last part is overdue, the client has stalled.
    return seconds_left > 0 and is_time_to_read(upload.size, seconds_left=seconds_left)


def start(session: Session, uploads: Sequence[UploadItem]) -> None:
    def plan(draft: Draft, upload_id: str) -> None:
        for upload in settlement.load(session, [upload_id]).values():
            if may_start(session.service, upload):
                upload.is_read_early, upload.early_reads = True, upload.early_reads + 1
                draft.put(upload)
                draft.start_job("verify", upload_id)

    for each in uploads:
        if may_start(session.service, each):
            session.commit(partial(plan, upload_id=each.upload_id))


def stop(session: Session, upload_id: str) -> None:
    """The parts have stalled. Whoever next finds them arriving, or all there, starts another worker."""

    def plan(draft: Draft) -> list[UploadItem]:
        uploads = list(settlement.load(session, [upload_id]).values())
        for upload in uploads:
            if upload.unread and upload.is_read_early:
                upload.is_read_early = False
                draft.put(upload)
                # The rest came just now, and `complete` has left the upload to this worker.
                if upload.state == "verifying":
                    draft.start_job("verify", upload_id)
        return uploads

    settlement.discard_unwanted(session.service, session.commit(plan))


def keep_for_complete(session: Session, upload_id: str, blob: Blob) -> bool:
    """Records what was read, if the client may still send a hash to check. Returns whether it did."""

    def plan(draft: Draft) -> bool:
        upload = settlement.load(session, [upload_id]).get(upload_id)
        if upload is None or upload.state != "pending":
            return False
        upload.is_read_early, upload.examined = False, blob
        draft.put(upload)
        return True

    return session.commit(plan)
