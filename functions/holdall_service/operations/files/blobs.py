"""Reading and copying stored bytes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from isal import isal_zlib

from holdall_service.aws.bucket import Missing
from holdall_service.aws.concurrency import in_parallel
from holdall_service.items import keys
from holdall_service.items.entries import Blob
from holdall_service.items.work import UploadItem
from holdall_service.operations.files import block_files
from holdall_service.operations.store.service import Service
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.runs import neighbours

# Reading over a gap this small is quicker than another request.
_GAP_BYTES = 256 * KIB
_WIDEST_BYTES = 8 * MIB


def object_key(sid: str, blob: Blob) -> str:
    return keys.in_bucket(keys.OBJECTS if blob.offset is None else keys.BUNDLES, sid, blob.object_id)


def stream(service: Service, sid: str, blob: Blob) -> Iterator[bytes]:
    """Raises `Missing` if a purge came first."""
    if blob.in_blocks:
        yield from block_files.stream(
            service.bucket, sid, block_files.table(service.bucket, sid, blob.object_id)
        )
    elif blob.offset is None:
        yield from service.bucket.stream(object_key(sid, blob))
    elif blob.size:
        yield unpacked(blob, service.bucket.read_range(object_key(sid, blob), blob.offset, blob.stored_size))


def read(service: Service, sid: str, blob: Blob) -> bytes:
    return b"".join(stream(service, sid, blob))


def read_range(service: Service, sid: str, blob: Blob, start: int, stop: int) -> bytes:
    if start >= stop:
        return b""
    if blob.in_blocks:
        return block_files.read_range(service.bucket, sid, blob.object_id, start, stop)
    if blob.is_object:
        return service.bucket.read_range(object_key(sid, blob), start, stop - start)
    return read(service, sid, blob)[start:stop]


def close_together(members: Iterable[Blob]) -> list[list[Blob]]:
    """Bundles' members, in groups that one request can read."""
    return list(
        neighbours(
            members,
            lambda each: (each.object_id, each.offset or 0, each.stored_size),
            gap=_GAP_BYTES,
            widest=_WIDEST_BYTES,
        )
    )


def packed_members(service: Service, sid: str, members: Iterable[Blob]) -> list[tuple[Blob, bytes]]:
    """Many members as they are stored, in few requests. One that has been erased is zeros, or `Missing`."""

    def read_group(group: list[Blob]) -> list[tuple[Blob, bytes]]:
        start = group[0].offset or 0
        size = max((each.offset or 0) + each.stored_size for each in group) - start
        data = memoryview(service.bucket.read_range(object_key(sid, group[0]), start, size) if size else b"")
        return [(each, bytes(data[(each.offset or 0) - start :][: each.stored_size])) for each in group]

    return [each for group in in_parallel(read_group, close_together(members), workers=16) for each in group]


def copy(service: Service, sid: str, blob: Blob, *, to: UploadItem) -> Blob:
    """An object is copied inside S3. It was verified when it was stored, so the copy is not read."""
    if blob.is_object:
        service.bucket.copy(object_key(sid, blob), to.object_key)
        return replace(blob, object_id=to.upload_id)
    if blob.in_blocks:
        service.bucket.create_from(to.object_key, stream(service, sid, blob))
    else:
        service.bucket.create(to.object_key, read(service, sid, blob))
    compressible = blob.stored_size < blob.size
    return replace(
        blob,
        object_id=to.upload_id,
        offset=None,
        deflated_size=None,
        new_block_bytes=None,
        compressible=compressible,
    )


def unpacked(blob: Blob, packed: bytes) -> bytes:
    """Raises `Missing` for a purged member: its bytes are zeros, which fail to inflate or fail the CRC."""
    try:
        data = packed if blob.deflated_size is None else isal_zlib.decompress(packed, -isal_zlib.MAX_WBITS)
    except isal_zlib.error:  # type: ignore[misc]
        raise Missing from None
    if isal_zlib.crc32(data) != blob.crc32:
        raise Missing
    return data
