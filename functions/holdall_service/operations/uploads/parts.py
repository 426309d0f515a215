"""A large upload's parts. Each is an object of its own, so that it can be read before the rest have arrived.

A part can be created but not replaced, and none is removed while its upload is unread. So every reader of an
unread upload sees the same bytes, and they are the bytes that are joined.
"""

import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from holdall_service.aws.bucket import Missing, StoredPart
from holdall_service.aws.concurrency import in_order, submit
from holdall_service.items import keys
from holdall_service.items.work import UploadItem
from holdall_service.operations.store.service import Service
from holdall_service.protocol.limits import MIB, PART_BYTES
from holdall_service.protocol.uploads import reading_seconds

_READS_AHEAD, _COPIES_AT_ONCE = 3, 8
_POLL_SECONDS = 0.05


def sizes(upload: UploadItem) -> dict[int, int]:
    """The size of each part, by number."""
    offsets = range(0, upload.size, PART_BYTES)
    return {number: min(PART_BYTES, upload.size - offset) for number, offset in enumerate(offsets, 1)}


def key(upload: UploadItem, number: int) -> str:
    return keys.parts_of(upload.sid, upload.upload_id) + str(number)


def arrived(service: Service, upload: UploadItem) -> dict[int, float]:
    """When each part that has arrived was stored, by number."""
    stored_at = service.bucket.stored_times(keys.parts_of(upload.sid, upload.upload_id))
    return {keys.part_number(each): at for each, at in stored_at.items()}


def remove(service: Service, upload: UploadItem) -> None:
    """Also ends any joining that a killed function left."""
    service.bucket.delete_many([key(upload, number) for number in sizes(upload)])
    service.bucket.abort_all(upload.object_key)


def read(service: Service, upload: UploadItem, *, patience: float) -> Generator[bytes, None, None]:
    """The upload's bytes. Unless it is a patch, S3 has joined them into its object by the time they end.

    Raises `Missing` if no part comes for `patience` seconds, or if they come far slower than they are read.
    """
    contents = _contents(service, upload, patience)
    for content in contents if upload.is_patch else _joining(service, upload, contents):
        # `examine` samples each piece, to estimate how well the file compresses.
        yield from (content[start : start + MIB] for start in range(0, len(content), MIB))


def _contents(service: Service, upload: UploadItem, patience: float) -> Generator[bytes, None, None]:
    last_read_at = time.monotonic()
    deadline = last_read_at + patience + 3 * reading_seconds(upload.size)

    def content_of(number: int) -> bytes:
        nonlocal last_read_at
        while True:
            try:
                content = service.bucket.read(key(upload, number))
            except Missing:
                if time.monotonic() >= min(last_read_at + patience, deadline):
                    raise
                time.sleep(_POLL_SECONDS)
            else:
                last_read_at = time.monotonic()
                return content

    yield from in_order(content_of, sizes(upload), ahead=_READS_AHEAD)


def _joining(
    service: Service, upload: UploadItem, contents: Generator[bytes, None, None]
) -> Generator[bytes, None, None]:
    bucket, target = service.bucket, upload.object_key
    multipart_id = bucket.start_multipart(target)

    def copy(number: int, size: int) -> StoredPart:
        return bucket.copy_as_part(target, multipart_id, number, key(upload, number), size)

    try:
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            copies = []
            for number, content in enumerate(contents, 1):
                copies.append(submit(pool, partial(copy, number, len(content))))
                yield content
        bucket.finish_multipart(target, multipart_id, [each.result() for each in copies])
    except Exception:
        bucket.abort(target, multipart_id)
        raise
