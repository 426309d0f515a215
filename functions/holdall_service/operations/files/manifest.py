"""What a session holds at one point: its fold, plus the changes since.

An earlier point is the present with later changes taken back, or the log's start replayed if that is less.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from holdall_service.aws.bucket import Bucket, Missing
from holdall_service.items import folds, keys
from holdall_service.items.entries import Blob, FileEntry, MessageEntry
from holdall_service.items.folds import Citations, Copies, Directory, Segment, Span
from holdall_service.operations.files import points
from holdall_service.operations.store.session import Session
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.paths import folders_of
from holdall_service.protocol.runs import runs

_READ_BYTES = 2 * MIB
_AFTER_EVERY_NAME = "\U0010ffff" * 2


class Row(NamedTuple):
    key: str
    path: str
    entry: FileEntry | None
    """None for a folder that has no entry of its own."""
    holds: int
    """How many entries lie in it, at any depth."""


class Manifest:
    """For one operation. It never shows what has been purged, and may show what has been pruned."""

    def __init__(self, session: Session, at: int | None = None) -> None:
        self._session = session
        self._head = session.head
        self.sequence = self._head.sequence if at is None else at
        self._is_early = self.sequence < self._head.files_sequence - self.sequence
        self._fold = None if self._is_early else self._head.usable_fold
        self._segments: dict[Span, memoryview] = {}
        self._read_changes()

    def rows(self, folder: str = "", *, recursive: bool = True, after: str = "") -> Iterator[Row]:
        """In the order of their sort keys, from the one that follows the path `after`."""
        prefix, last_key = folds.key_prefix(folder, recursive=recursive), after and folds.sort_key(after)
        with suppress(Missing):
            for row in self._merged(prefix, last_key):
                last_key = row.key
                yield row
            return
        self._do_without_the_fold()
        yield from self._merged(prefix, last_key)

    def entries(self, folder: str = "") -> Iterator[FileEntry]:
        """Every file, link, upload and stored folder within the folder."""
        return (row.entry for row in self.rows(folder) if row.entry)

    def require_kept(self, folder: str = "", *, recursive: bool = True) -> None:
        """Only a version that has since been replaced can have been pruned, so the fold is not read."""
        prefix = folds.key_prefix(folder, recursive=recursive)
        pruned = (each for each in self._changed.values() if each and each.pruned)
        points.require_kept(each for each in pruned if folds.sort_key(each.relative_path).startswith(prefix))

    def cited(self) -> set[tuple[str, int]]:
        """The versions that messages cite. Only for the present."""
        if self._fold and self._head.last_message:
            try:
                return self._cited.union(self._section(Citations, self._directory.citations).cited)
            except Missing:
                self._do_without_the_fold()
        return self._cited

    def nearest(self, blob: Blob) -> Blob:
        """The fold's copy of a small file, if it has one, so that many take one read. Good for an hour."""
        if self._fold and (offset := self._copies.get(folds.copy_key(blob))) is not None:
            return replace(blob, object_id=self._fold.bundle_id, offset=offset)
        return blob

    def gathered(self, entries: Iterable[FileEntry]) -> list[FileEntry]:
        """The entries, each pointing to its `nearest` bytes."""
        if not self._copies:
            return list(entries)
        return [
            each if (blob := self.nearest(each.content)) is each.blob else replace(each, blob=blob)
            for each in entries
        ]

    def _read_changes(self) -> None:
        """Finds what differs from the fold: each id's entry, and how many entries each folder gained."""
        session, head = self._session, self._head
        folded: dict[str, FileEntry | None] = {}
        changed: dict[str, FileEntry | None] = {}
        self._cited: set[tuple[str, int]] = set()
        if self._is_early:
            changed = {new.attachment_id: new for _, new in points.between(session, 0, self.sequence) if new}
        else:
            last = max(head.files_sequence, head.last_message)
            for entry in session.log.entries(self._fold.sequence if self._fold else 0, last):
                if isinstance(entry, MessageEntry):
                    self._cited.update(entry.cited)
                elif isinstance(entry, FileEntry):
                    was_folded = self._fold and entry.change != "created"
                    folded.setdefault(entry.attachment_id, entry if was_folded else None)
                    changed[entry.attachment_id] = entry if entry.present else None
            for before, after in points.between(session, self.sequence, head.sequence):
                either = before or after
                assert either
                folded.setdefault(either.attachment_id, after)
                changed[either.attachment_id] = before
        gained = _counted(changed.values())
        gained.subtract(_counted(folded.values()))
        self._changed = changed
        self._changed_rows = _rows_of(filter(None, changed.values()), gained)

    def _do_without_the_fold(self) -> None:
        """A purge has removed it since the head was read."""
        self._fold = None
        self._read_changes()

    def _merged(self, prefix: str, last_key: str) -> Iterator[Row]:
        start, stop = max(prefix, last_key + "\0"), prefix + _AFTER_EVERY_NAME
        changed = _within(self._changed_rows, start, stop)
        for key, parts in groupby(heapq.merge(self._folded(start, stop), changed, key=_KEY), _KEY):
            entry, holds = None, 0
            for part in parts:
                entry, holds = part.entry or entry, holds + part.holds
            if entry or holds > 0:
                yield Row(key, part.path, entry, holds)

    def _folded(self, start: str, stop: str) -> Iterator[Row]:
        if not self._fold:
            return
        first_keys = self._directory.first_keys
        spans = self._directory.segments[
            max(0, bisect_right(first_keys, start) - 1) : bisect_left(first_keys, stop)
        ]
        for run in runs(spans, itemgetter(1), _READ_BYTES):
            if not self._segments.keys() >= set(run):
                data = self._read(Span(run[0].offset, sum(each.size for each in run)))
                self._segments |= {each: data[each.offset - run[0].offset :][: each.size] for each in run}
            for span in run:
                segment = folds.unpacked(Segment, self._segments[span])
                unchanged = (each for each in segment.entries if each.attachment_id not in self._changed)
                yield from _within(_rows_of(unchanged, segment.folders), start, stop)

    @cached_property
    def _copies(self) -> dict[str, int]:
        with suppress(Missing):
            if self._fold and self._directory.copies.size:
                return self._section(Copies, self._directory.copies).offsets
        return {}

    @property
    def _directory(self) -> Directory:
        assert self._fold
        return _directory_of(self._session.service.bucket, self._object_key, self._fold.directory)

    @property
    def _object_key(self) -> str:
        assert self._fold
        return keys.in_bucket(keys.BUNDLES, self._head.sid, self._fold.bundle_id)

    def _section(self, kind: type[folds.Section], span: Span) -> folds.Section:
        return folds.unpacked(kind, self._read(span))

    def _read(self, span: Span) -> memoryview:
        return memoryview(self._session.service.bucket.read_range(self._object_key, *span))


_KEY = itemgetter(0)


@lru_cache(maxsize=32)
def _directory_of(bucket: Bucket, key: str, span: Span) -> Directory:
    """A fold never changes, so a warm function saves this read."""
    return folds.unpacked(Directory, bucket.read_range(key, *span))


def _counted(entries: Iterable[FileEntry | None]) -> Counter[str]:
    """How many of the entries lie in each folder, at any depth."""
    counts: Counter[str] = Counter()
    for parent, count in Counter(each.relative_path.rpartition("/")[0] for each in entries if each).items():
        for folder in folders_of(f"{parent}/"):
            counts[folder] += count
    return counts


def _rows_of(entries: Iterable[FileEntry], folders: Mapping[str, int]) -> list[Row]:
    """A stored folder that holds something gets two rows here, which merging joins."""
    rows = [Row(folds.sort_key(path := each.relative_path), path, each, 0) for each in entries]
    rows += [Row(folds.sort_key(path), path, None, count) for path, count in folders.items() if count]
    return sorted(rows, key=_KEY)


def _within(rows: list[Row], start: str, stop: str) -> list[Row]:
    return rows[bisect_left(rows, start, key=_KEY) : bisect_left(rows, stop, key=_KEY)]
