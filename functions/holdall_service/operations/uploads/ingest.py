"""Ingesting uploads: see what has reached the bucket, read it once, and settle its upload.

A client's `complete`, the bucket's delayed event, the sweeper and the worker all come here.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from holdall_service.aws.bucket import Missing, StoredPart
from holdall_service.aws.concurrency import in_parallel
from holdall_service.content.examination import examine
from holdall_service.items import keys
from holdall_service.items.entries import Blob
from holdall_service.items.job import Job
from holdall_service.items.work import UploadItem
from holdall_service.operations.files import blobs
from holdall_service.operations.store import jobs
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import patches, settlement
from holdall_service.operations.uploads.settlement import Finding
from holdall_service.protocol.errors import Code, NoSuchSession, Refusal
from holdall_service.protocol.limits import MIB, PART_BYTES

# What one request reads itself, well inside its 30 s. The rest goes to workers.
_INLINE_REQUEST_BYTES = 128 * MIB


def part_sizes(size: int) -> dict[int, int]:
    """The size of each part, by number. An empty file has one empty part."""
    offsets = range(0, max(size, 1), PART_BYTES)
    return {number: min(PART_BYTES, size - offset) for number, offset in enumerate(offsets, 1)}


def arrived_parts(service: Service, upload: UploadItem) -> list[StoredPart]:
    """The whole parts of a multipart upload that is still open."""
    assert upload.multipart_id
    sizes = part_sizes(upload.size)
    parts = service.bucket.parts(upload.object_key, upload.multipart_id)
    return [part for part in parts if sizes.get(part.number) == part.size]


def last_activity(service: Service, upload: UploadItem) -> float:
    with suppress(Missing):
        if upload.multipart_id:
            return max([upload.active_at, *(part.stored_at for part in arrived_parts(service, upload))])
    return upload.active_at


def advance(
    session: Session, uploads: Sequence[UploadItem], *, hashes: Mapping[str, str] | None = None
) -> list[UploadItem]:
    """Takes each upload as far as its bytes allow, and returns them as they then are."""
    # A `verifying` upload with no `due_at` is left to its verify job.
    waiting = {each.upload_id: each for each in uploads if each.unread and each.due_at is not None}
    inline, bytes_left = set(), _INLINE_REQUEST_BYTES
    for upload in waiting.values():
        # A patch's version is read too, but compressed.
        effort = max(upload.size, upload.declared.size // 4 if upload.declared else 0)
        if upload.size <= session.service.tunables.verified_in_request_bytes and effort <= bytes_left:
            inline.add(upload.upload_id)
            bytes_left -= effort
    outcomes = in_parallel(
        lambda upload: _outcome_of(session.service, upload, read=upload.upload_id in inline),
        list(waiting.values()),
        # A patch holds several windows in memory.
        workers=4 if any(each.is_patch for each in waiting.values()) else 32,
    )
    found = {upload_id: outcome for upload_id, outcome in zip(waiting, outcomes, strict=True) if outcome}
    settled = settlement.settle(session, found, hashes=hashes)
    return [settled.get(upload.upload_id, upload) for upload in uploads]


def object_arrived(service: Service, object_key: str) -> None:
    """Finishes an upload whose client left, or removes an object that no owner item keeps."""
    upload = service.tables.get(UploadItem, keys.object_owner(object_key))
    if upload is None or settlement.is_unwanted(upload):
        service.bucket.delete(object_key)
    elif upload.unread:
        try:
            advance(Session.of(service, upload), [upload])
        except NoSuchSession:
            service.bucket.delete(object_key)


def _outcome_of(service: Service, upload: UploadItem, *, read: bool) -> Finding | None:
    """The upload's outcome so far; None if bytes are still to come."""
    if upload.source:
        return _copy(service, upload) if read else "needs a worker"
    if upload.size > PART_BYTES and upload.state == "pending" and not _join_parts(service, upload):
        return None
    if not read:
        return "needs a worker" if service.bucket.exists(upload.object_key) else None
    try:
        return _verified(service, upload, service.bucket.stream(upload.object_key))
    except Missing:
        return None


def _verified(service: Service, upload: UploadItem, pieces: Iterable[bytes]) -> Blob | Refusal:
    if upload.is_patch:
        return patches.applied(service, upload, pieces)
    return Blob(**examine(pieces)._asdict(), object_id=upload.upload_id)


def _join_parts(service: Service, upload: UploadItem) -> bool:
    """Completes the multipart upload if every part has arrived. Returns whether the object may now exist."""
    if upload.multipart_id is None:
        return False
    try:
        parts = arrived_parts(service, upload)
        if len(parts) < len(part_sizes(upload.size)):
            return False
        service.bucket.finish_multipart(upload.object_key, upload.multipart_id, parts)
    except Missing:
        pass  # Joined by an earlier call, or aborted: the object tells which.
    return True


def _copy(service: Service, upload: UploadItem) -> Finding:
    assert upload.source
    try:
        return blobs.copy(service, *upload.source, to=upload)
    except Missing:
        return Refusal(Code.ATTACHMENT_NOT_FOUND, "The file was removed before it could be copied.")


def _verify(service: Service, job: Job) -> None:
    session = Session.of(service, job)
    for upload in settlement.load(session, [job.subject]).values():
        if upload.unread:
            lost = Refusal(Code.UPLOAD_EXPIRED, "The uploaded bytes are no longer there. Upload them again.")
            settlement.settle(session, {upload.upload_id: _outcome_of(service, upload, read=True) or lost})


def _give_up(service: Service, job: Job) -> None:
    unread = Refusal(Code.INTERNAL, "The service could not read the uploaded bytes. Upload them again.")
    settlement.settle(Session.of(service, job), {job.subject: unread})


VERIFY = jobs.Task(_verify, _give_up)
