"""Reading and copying stored bytes."""

from collections.abc import Iterator
from dataclasses import replace

from holdall_service.operations.service import Service
from holdall_service.stored import keys
from holdall_service.stored.entries import Blob
from holdall_service.stored.work import UploadItem


def object_key(sid: str, blob: Blob) -> str:
    return keys.in_bucket(keys.OBJECTS, sid, blob.object_id)


def stream(service: Service, sid: str, blob: Blob) -> Iterator[bytes]:
    return service.bucket.stream(object_key(sid, blob))


def read(service: Service, sid: str, blob: Blob) -> bytes:
    return b"".join(stream(service, sid, blob))


def copy(service: Service, sid: str, blob: Blob, *, to: UploadItem) -> Blob:
    """Copies inside S3. The source was read when it was stored, so the copy need not be."""
    service.bucket.copy(object_key(sid, blob), to.object_key)
    return replace(blob, object_id=to.upload_id)
