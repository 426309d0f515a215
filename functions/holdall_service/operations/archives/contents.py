"""What goes into an archive, and under which names."""

import stat
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from isal import isal_zlib
from pydantic_core import to_json

from holdall_service.aws.concurrency import batches, in_parallel
from holdall_service.items.entries import Blob, FileEntry
from holdall_service.operations.files import blobs, block_files, views
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.session import Session
from holdall_service.protocol.archives import NewArchive
from holdall_service.protocol.blocks import LAST_BLOCK
from holdall_service.protocol.filters import FileFilter
from holdall_service.protocol.names import MANIFEST, WORKSPACE_FOLDER
from holdall_service.protocol.paths import folders_of
from holdall_service.zips.headers import ZipEntry
from holdall_service.zips.plan import Member, Piece, Range, joined, size_of
from holdall_service.zips.portable_links import portable_targets
from holdall_service.zips.portable_names import portable_paths

_RECORDS_PER_PIECE = 1000
_TABLES_IN_MEMORY = 8
_FILE_TYPES = {None: stat.S_IFREG, "link": stat.S_IFLNK, "folder": stat.S_IFDIR}


class Placed(NamedTuple):
    """A file, link or folder, and where it lies in the archive's workspace."""

    entry: FileEntry
    path: str
    portable_path: str
    portable_target: str
    """Empty unless it is a link."""


def root_of(session_id: str) -> str:
    return f"session_{session_id}/{WORKSPACE_FOLDER}/"


def place(entries: Sequence[tuple[FileEntry, str]]) -> list[Placed]:
    """Takes all that the session holds, each with its path, since one name can force another to change."""
    uploads = [path for entry, path in entries if not entry.path]
    portable = portable_paths((path for entry, path in entries if entry.path), favoured=[MANIFEST, *uploads])
    targets = portable_targets({path: entry.target for entry, path in entries if entry.target}, portable)
    return [Placed(entry, path, portable[path], targets.get(path, "")) for entry, path in entries]


def chosen_at(session: Session, sequence: int, wanted: NewArchive) -> list[Placed]:
    """Names are chosen before filtering, so that filters do not change them."""
    held = Manifest(session, sequence)
    held.require_kept()
    entries = sorted(held.gathered(held.entries()), key=attrgetter("sequence"))
    placed = place([(entry, entry.relative_path) for entry in entries])
    if not (wanted.prefix or wanted.include_mime or wanted.include_ext):
        return placed
    passing = FileFilter(include_mime=wanted.include_mime, include_ext=wanted.include_ext)

    def passes(entry: FileEntry, path: str) -> bool:
        if entry.form:
            spelled = f"{path}/" if entry.form == "folder" else path
            return spelled.startswith(wanted.prefix) and not (wanted.include_mime or wanted.include_ext)
        return path.startswith(wanted.prefix) and passing.accepts(
            name=path, mime_type=entry.mime_type, size=0
        )

    paths = {each.path for each in placed if passes(each.entry, each.path)}
    # Include their folders, or a private folder would be extracted with default permissions.
    for parent in {path.rpartition("/")[0] for path in paths}:
        paths.update(folders_of(f"{parent}/"))
    return [each for each in placed if each.path in paths]


def stored_range(sid: str, entry: FileEntry) -> Range:
    blob = entry.content
    return Range(blobs.object_key(sid, blob), blob.offset or 0, blob.stored_size)


def members(
    session: Session, files: Sequence[Placed], deflated: dict[Range, list[Piece]]
) -> Iterator[Member]:
    """In the order in which they are stored, so that neighbours in a bundle are read together."""
    root, sid = root_of(session.head.session_id), session.head.sid
    in_blocks = list({blob for each in files if (blob := each.entry.content).in_blocks})
    ranges = in_parallel(partial(_packed_ranges, session), in_blocks, workers=_TABLES_IN_MEMORY)
    packs = dict(zip(in_blocks, ranges, strict=True))
    stored = [(stored_range(sid, each.entry), each.portable_path, each) for each in files]
    for source, _, file in sorted(stored):
        blob = file.entry.content
        data = packs[blob] if blob.in_blocks else deflated.get(source)
        is_deflated = bool(data) or blob.deflated_size is not None
        yield member(root, file, data or [source], crc32=blob.crc32, size=blob.size, deflated=is_deflated)


def _packed_ranges(session: Session, blob: Blob) -> list[Piece]:
    """Its blocks join into one deflate stream as they are."""
    sid, rows = session.head.sid, block_files.table(session.service.bucket, session.head.sid, blob.object_id)
    ranges = [Range(block_files.pack_key(sid, each.pack), each.offset, each.packed_size) for each in rows]
    return [*joined(ranges), LAST_BLOCK]


def links_and_folders(session: Session, placed: Iterable[Placed]) -> Iterator[Member]:
    root = root_of(session.head.session_id)
    for each in placed:
        if each.entry.form:
            data = each.portable_target.encode()
            yield member(root, each, [data], crc32=isal_zlib.crc32(data), size=len(data), deflated=False)


def member(root: str, placed: Placed, data: list[Piece], *, crc32: int, size: int, deflated: bool) -> Member:
    entry = placed.entry
    name = f"{root}{placed.portable_path}{'/' if entry.form == 'folder' else ''}".encode()
    mode = _FILE_TYPES[entry.form] | entry.permissions
    packed_size = sum(map(size_of, data)) if deflated else size
    return Member(ZipEntry(name, crc32, size, packed_size, deflated, mode, entry.modified_ns), data)


def manifest_records(session: Session, files: list[Placed]) -> Iterator[dict[str, Any]]:
    """The listing's records, in batches."""
    session_id = session.head.session_id
    for run in batches(files, _RECORDS_PER_PIECE):
        yield {
            file.entry.attachment_id: views.record_fields(file.entry, session_id) | archive_path_field(file)
            for file in run
        }


def archive_path_field(file: Placed) -> dict[str, str]:
    """The record of a file whose name had to change says where it is."""
    if file.portable_path == file.path:
        return {}
    return {"archive_path": f"{WORKSPACE_FOLDER}/{file.portable_path}"}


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
    mode, now_ns = stat.S_IFREG | 0o644, int(session.service.now() * 1e9)
    return Member(ZipEntry(name, crc32, size, len(packed), True, mode, now_ns), [bytes(packed)])
