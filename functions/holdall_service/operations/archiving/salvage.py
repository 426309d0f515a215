"""Rebuilding a closing archive from itself. After `clean_on_close` it is the only copy of the uploads."""

import calendar
import io
import zipfile
from typing import Any

from pydantic_core import from_json

from holdall_service.aws.bucket import Bucket
from holdall_service.operations.archiving import contents
from holdall_service.operations.session import Session
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.names import MANIFEST
from holdall_service.stored.entries import FileEntry
from holdall_service.zips.plan import Member, Range
from holdall_service.zips.records import ZipEntry, local_header


def surviving_members(session: Session, key: str, sequence: int) -> list[Member]:
    """Every member but those that have been purged, still compressed."""
    is_kept = {
        entry.attachment_id: entry.listed or entry.cleaned
        for entry in session.log.entries(0, sequence)
        if isinstance(entry, FileEntry)
    }
    head = session.head
    with zipfile.ZipFile(io.BufferedReader(_StoredFile(session.service.bucket, key), MIB)) as archive:
        listed = from_json(archive.read(contents.root_of(head.session_id) + MANIFEST))
        kept = {attachment_id: record for attachment_id, record in listed.items() if is_kept[attachment_id]}
        paths = (record.get("archive_path", record["ref"]["local_path"]) for record in kept.values())
        found = [archive.getinfo(f"session_{head.session_id}/{path}") for path in paths]
    found.sort(key=lambda info: info.header_offset)
    return [*(_member(info, key) for info in found), contents.manifest(session, [kept])]


def _member(info: zipfile.ZipInfo, key: str) -> Member:
    entry = ZipEntry(
        name=info.filename.encode(),
        crc32=info.CRC,
        size=info.file_size,
        packed_size=info.compress_size,
        deflated=info.compress_type == zipfile.ZIP_DEFLATED,
        mode=info.external_attr >> 16 & 0o777,
        modified_at=calendar.timegm(info.date_time),
    )
    return Member(entry, [Range(key, info.header_offset + len(local_header(entry)), entry.packed_size)])


class _StoredFile(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key
        self._size = bucket.size(key)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (size := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        buffer[:size] = self._bucket.read_range(self._key, self._position, size)
        self._position += size
        return size
