"""What goes into an archive, and under which names."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from isal import isal_zlib
from pydantic_core import to_json

from holdall_service.aws.concurrency import batches
from holdall_service.operations import blobs, records
from holdall_service.operations.session import Session
from holdall_service.protocol.archives import NewArchive
from holdall_service.protocol.filters import FileFilter
from holdall_service.protocol.names import MANIFEST, WORKSPACE_FOLDER
from holdall_service.stored.entries import FileEntry
from holdall_service.zips.plan import Member, Piece, Range, size_of
from holdall_service.zips.portable_names import portable_paths
from holdall_service.zips.records import ZipEntry

_RECORDS_PER_PIECE = 1000


class Listed(NamedTuple):
    entry: FileEntry
    path: str
    """Its portable path within the workspace."""


def root_of(session_id: str) -> str:
    return f"session_{session_id}/{WORKSPACE_FOLDER}/"


def listed_at(session: Session, sequence: int, wanted: NewArchive) -> list[Listed]:
    """Names are chosen before filtering, so that filters do not change them."""
    files = [(entry, entry.relative_path) for entry in session.log.files_at(sequence).values()]
    portable = portable_paths([MANIFEST, *(path for _, path in files)])
    passing = FileFilter(include_mime=wanted.include_mime, include_ext=wanted.include_ext)
    return [
        Listed(entry, portable[path])
        for entry, path in files
        if path.startswith(wanted.prefix) and passing.accepts(name=path, mime_type=entry.mime_type, size=0)
    ]


def stored_range(sid: str, entry: FileEntry) -> Range:
    blob = entry.content
    return Range(blobs.object_key(sid, blob), blob.offset or 0, blob.stored_size)


def members(
    session: Session, files: Iterable[Listed], deflated: dict[Range, list[Piece]]
) -> Iterator[Member]:
    """In the order in which they are stored, so that neighbours in a bundle are read together."""
    root = root_of(session.head.session_id)
    placed = [(stored_range(session.head.sid, each.entry), each.path, each.entry) for each in files]
    for source, path, entry in sorted(placed):
        blob, data = entry.content, deflated.get(source)
        zip_entry = ZipEntry(
            name=(root + path).encode(),
            crc32=blob.crc32,
            size=blob.size,
            packed_size=sum(map(size_of, data)) if data else source.size,
            deflated=bool(data) or blob.deflated_size is not None,
            mode=0o755 if entry.executable else 0o644,
            modified_at=entry.at,
        )
        yield Member(zip_entry, data or [source])


def manifest_records(session: Session, files: list[Listed]) -> Iterator[dict[str, Any]]:
    """The listing's records, in runs. One whose name had to change says where it is."""

    def record(entry: FileEntry, path: str) -> object:
        plain = records.record(entry, session.head.session_id)
        return (
            plain
            if path == entry.relative_path
            else plain.model_dump() | {"archive_path": f"{WORKSPACE_FOLDER}/{path}"}
        )

    for run in batches(files, _RECORDS_PER_PIECE):
        yield {entry.attachment_id: record(entry, path) for entry, path in run}


def manifest(session: Session, runs: Iterable[dict[str, Any]]) -> Member:
    """Deflated as it is made, since 200,000 records are 100 MB of JSON."""

    def texts() -> Iterator[bytes]:
        yield b"{"
        for number, run in enumerate(filter(None, runs)):
            yield b"," * bool(number) + to_json(run)[1:-1]
        yield b"}"

    deflater = isal_zlib.compressobj(2, wbits=-isal_zlib.MAX_WBITS)
    crc32, size, packed = 0, 0, bytearray()
    for text in texts():
        crc32, size = isal_zlib.crc32(text, crc32), size + len(text)
        packed += deflater.compress(text)
    packed += deflater.flush()
    name = (root_of(session.head.session_id) + MANIFEST).encode()
    return Member(
        ZipEntry(name, crc32, size, len(packed), True, 0o644, session.service.now()), [bytes(packed)]
    )
