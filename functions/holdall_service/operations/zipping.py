"""Streaming a session's zip into a multipart upload, in bounded memory and with nothing on disk."""

import stat
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from pydantic_core import to_json
from stream_zip import ZIP_AUTO, MemberFile, stream_zip

from holdall_service.operations import blobs, records
from holdall_service.operations.session import Session
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.names import UPLOADS_FOLDER, WORKSPACE_FOLDER

_PART_BYTES = 8 * MIB


def write_zip(session: Session, sequence: int, object_key: str) -> int:
    """Writes the session as it was at that sequence, and returns the zip's size."""
    bucket = session.service.bucket
    multipart_id = bucket.start_multipart(object_key)
    try:
        pieces = _as_parts(stream_zip(_members(session, sequence)))
        parts = [
            bucket.put_part(object_key, multipart_id, number, data) for number, data in enumerate(pieces, 1)
        ]
        bucket.finish_multipart(object_key, multipart_id, parts)
    except Exception:
        bucket.abort(object_key, multipart_id)
        raise
    return sum(part.size for part in parts)


def _as_parts(pieces: Iterable[bytes]) -> Iterator[bytes]:
    part = bytearray()
    for piece in pieces:
        if len(part) >= _PART_BYTES:
            yield bytes(part)
            part.clear()
        part += piece
    yield bytes(part)


def _members(session: Session, sequence: int) -> Iterator[MemberFile]:
    head = session.head
    files = session.log.files_at(sequence)

    def member(path: str, at: float, size: int, pieces: Iterable[bytes]) -> MemberFile:
        name = f"session_{head.session_id}/{WORKSPACE_FOLDER}/{path}"
        return name, datetime.fromtimestamp(at, UTC), stat.S_IFREG | 0o644, ZIP_AUTO(size, level=1), pieces

    for entry in files.values():
        pieces = blobs.stream(session.service, head.sid, entry.content)
        yield member(entry.relative_path, entry.at, entry.content.size, pieces)
    manifest = to_json(
        {each: records.record(entry, head.session_id) for each, entry in files.items()}, indent=2
    )
    yield member(
        f"{UPLOADS_FOLDER}/attachments_manifest.json", session.service.now(), len(manifest), [manifest]
    )
