"""Rebuilding a closing archive from the previous one. After `clean_on_close`, uploads exist only there."""

import io
import zipfile
from itertools import pairwise
from typing import Any

from pydantic_core import from_json

from holdall_service.aws.bucket import Bucket
from holdall_service.items.entries import FileEntry
from holdall_service.operations.archives import contents
from holdall_service.operations.store.session import Session
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.names import MANIFEST, WORKSPACE_FOLDER
from holdall_service.zips.plan import Member, Range


def surviving_members(session: Session, key: str, sequence: int) -> list[Member]:
    """The zip members for everything that has not been purged.

    The old archive gives the files' records and their bytes, still compressed. The log gives the rest.
    """
    root, kept = contents.root_of(session.head.session_id), _unpurged(session, sequence)
    with zipfile.ZipFile(io.BufferedReader(_StoredFile(session.service.bucket, key), MIB)) as archive:
        records = from_json(archive.read(root + MANIFEST))
    records = {attachment_id: record for attachment_id, record in records.items() if attachment_id in kept}
    placed = contents.place(
        [(kept[each], _within_workspace(record["ref"]["local_path"])) for each, record in records.items()]
        + [(entry, entry.relative_path) for entry in kept.values() if entry.form]
    )
    # Headers differ between releases, but a member's bytes always end where the next header begins.
    # Every file has a next header, since the manifest follows the files.
    ends = dict(pairwise(sorted(info.header_offset for info in archive.infolist())))
    files = {}
    for file in (each for each in placed if not each.entry.form):
        record = records[file.entry.attachment_id]
        info = archive.getinfo(
            root + _within_workspace(record.pop("archive_path", record["ref"]["local_path"]))
        )
        record.update(contents.archive_path_field(file))
        data = Range(key, ends[info.header_offset] - info.compress_size, info.compress_size)
        deflated = info.compress_type == zipfile.ZIP_DEFLATED
        files[data] = contents.member(
            root, file, [data], crc32=info.CRC, size=info.file_size, deflated=deflated
        )
    return [
        *(files[data] for data in sorted(files)),
        *contents.links_and_folders(session, placed),
        contents.manifest(session, [records]),
    ]


def _unpurged(session: Session, sequence: int) -> dict[str, FileEntry]:
    """The latest entries, by id. `clean_on_close` may have scrubbed an upload's, but its time is kept."""
    kept: dict[str, FileEntry] = {}
    for entry in session.log.entries(0, sequence):
        if not isinstance(entry, FileEntry) or entry.cleaned:
            continue
        if entry.change == "deleted":
            kept.pop(entry.attachment_id, None)
        else:
            kept[entry.attachment_id] = entry
    return kept


def _within_workspace(local_path: str) -> str:
    return local_path.removeprefix(f"{WORKSPACE_FOLDER}/")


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
