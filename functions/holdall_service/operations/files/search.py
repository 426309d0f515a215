"""Searching text files. A page ends at its limit, its size or its time, and the next goes on from there."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from holdall_service.aws.bucket import Missing
from holdall_service.aws.concurrency import in_parallel
from holdall_service.content.sniffing import TEXT
from holdall_service.items.entries import Blob, FileEntry
from holdall_service.operations.files import blobs, paths, points
from holdall_service.operations.files.globs import Glob
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.files.matching_lines import MARGIN_BYTES, Finder, Place, start_of
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.search import Match, MatchPage, Search

_TEXT = {TEXT, "text/html", "image/svg+xml", "application/xml"}
_PAGE_CHARACTERS = 1_000_000
# What is read together, and so is in memory at once.
_BATCH_FILES, _BATCH_BYTES = 2000, 16 * MIB


class _Position(NamedTuple):
    path: str = ""
    place: Place | None = None
    """None once the whole file has been searched."""


_POSITION = TypeAdapter(_Position)
_Step = tuple[Match | None, _Position]


def search_page(session: Session, search: Search) -> MatchPage:
    cursor, given = paths.page_start(session, search.page, search.at)
    try:
        position = _Position() if search.page is None else _POSITION.validate_json(given)
    except ValidationError:
        raise Refusal(Code.BAD_REQUEST, "That page is not a search's. Start the search again.") from None
    walk = _Walk(session, search, cursor)
    matches: list[Match] = []
    characters = 0
    try:
        for match, reached in walk.steps(position):
            if match:
                if len(matches) == search.limit or characters > _PAGE_CHARACTERS:
                    break
                matches.append(match)
                characters += len(match.path) + len(match.line)
            position = reached
            if not match and walk.is_out_of_time():
                break
        else:
            return MatchPage(matches=matches, cursor=cursor, next_page=None)
    except Missing:
        raise Refusal(Code.BUSY, "A file was purged or pruned during the search. Ask again.") from None
    next_page = paths.page_after(cursor, _POSITION.dump_json(position).decode())
    return MatchPage(matches=matches, cursor=cursor, next_page=next_page)


class _Walk:
    def __init__(self, session: Session, search: Search, cursor: int) -> None:
        tunables = session.service.tunables
        self._deadline = time.monotonic() + tunables.search_seconds
        self._block_bytes = tunables.search_block_bytes
        self._session = session
        self._folder = paths.followed(session, search.folder, cursor)
        self._glob = Glob(search.glob, self._folder) if search.glob else None
        self._finder = Finder(search.text, ignore_case=search.ignore_case, block_bytes=self._block_bytes)
        self._manifest = Manifest(session, cursor)

    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def steps(self, start: _Position) -> Iterator[_Step]:
        """Each match, and a step with no match after each bounded piece of work."""
        self._manifest.require_kept(self._folder)
        if start.place and (entry := self._find(start.path)) and self._takes(entry):
            yield from self._in_file(entry, self._block(entry.content, start.place.block), start.place)
        batch: list[FileEntry] = []
        size = 0
        for entry in self._entries(start):
            if self._takes(entry):
                batch.append(entry)
                size += min(entry.content.size, self._block_bytes)
            if len(batch) == _BATCH_FILES or size >= _BATCH_BYTES or self.is_out_of_time():
                yield from self._in_files(batch)
                yield None, _Position(entry.relative_path)
                batch, size = [], 0
        yield from self._in_files(batch)

    def _find(self, path: str) -> FileEntry | None:
        entry = paths.find(self._session, path, self._manifest.sequence) if path else None
        points.require_kept([entry])
        return entry

    def _entries(self, start: _Position) -> Iterator[FileEntry]:
        own = self._find(self._folder)
        if own and own.listed:
            return iter([] if start.path else [own])
        if self._folder and not (own or start.path or any(self._manifest.rows(self._folder))):
            raise paths.no_such_path(self._folder)
        return (row.entry for row in self._manifest.rows(self._folder, after=start.path) if row.entry)

    def _takes(self, entry: FileEntry) -> bool:
        is_text = entry.listed and entry.content.sniffed in _TEXT
        return is_text and (self._glob is None or self._glob.takes(entry.relative_path))

    def _in_files(self, entries: list[FileEntry]) -> Iterator[_Step]:
        stored = [self._manifest.nearest(each.content) for each in entries]
        members = {each for each in stored if each.offset is not None}
        objects = list(set(stored) - members)
        packed = dict(blobs.packed_members(self._session.service, self._session.head.sid, members))
        first_blocks = dict(zip(objects, in_parallel(self._block, objects), strict=True))
        for entry, blob in zip(entries, stored, strict=True):
            data = first_blocks[blob] if blob.offset is None else blobs.unpacked(blob, packed[blob])
            yield from self._in_file(entry, data, start_of(data))

    def _in_file(self, entry: FileEntry, data: bytes, place: Place) -> Iterator[_Step]:
        path = entry.relative_path
        while True:
            for match, reached in self._finder.in_block(path, data, place, charset=entry.charset):
                if match:
                    yield match, _Position(path, reached)
            if (place := reached).block >= entry.content.size:
                return
            yield None, _Position(path, place)
            data = self._block(entry.content, place.block)

    def _block(self, blob: Blob, offset: int = 0) -> bytes:
        """With its margins."""
        service, sid = self._session.service, self._session.head.sid
        start, stop = max(0, offset - MARGIN_BYTES), min(blob.size, offset + self._block_bytes + MARGIN_BYTES)
        return blobs.read_range(service, sid, blob, start, stop)
