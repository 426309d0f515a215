"""What a session holds at one point: its fold, plus the changes since.

An earlier point is the present with later changes taken back, or the log's start replayed if that is less.
"""

import heapq
import operator
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple

from holdall_service.aws.bucket import Missing
from holdall_service.aws.concurrency import in_parallel
from holdall_service.items import folds
from holdall_service.items.entries import Blob, FileEntry, MessageEntry
from holdall_service.items.folds import Segment
from holdall_service.operations.files import points
from holdall_service.operations.files.fold_reader import FoldReader
from holdall_service.operations.store.session import Session
from holdall_service.protocol.paths import folders_of

# Sorts after every name, since a path has 1,024 bytes at most.
_LAST = "\U0010ffff" * 257
_KEY = operator.itemgetter(0)


class Row(NamedTuple):
    key: str
    path: str
    entry: FileEntry | None
    """None for a folder that has no entry of its own."""
    holds: int
    """How many entries lie in it, at any depth."""


class _Changes(NamedTuple):
    """What differs from the fold."""

    by_id: dict[str, FileEntry | None]
    rows: list[Row]
    """The changed entries, and how many entries each folder has gained."""
    cited: set[tuple[str, int]]


class Manifest:
    """For one operation. It never shows what has been purged, and may show what has been pruned."""

    def __init__(self, session: Session, at: int | None = None) -> None:
        self._session = session
        self._head = head = session.head
        self.sequence = head.sequence if at is None else at
        self._is_early = self.sequence < head.files_sequence - self.sequence
        fold = None if self._is_early else head.usable_fold
        self._fold = FoldReader(session.service.bucket, head.sid, fold) if fold else None
        self._known_changes: _Changes | None = None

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

    def everything(self) -> list[FileEntry]:
        """As `entries()`, all at once. It takes half the time, since it makes no rows."""
        try:
            segments, changes = self._read("", _LAST)
            folded = [each for segment in segments for each in segment.entries]
        except Missing:
            self._do_without_the_fold()
            folded, changes = [], self._changes()
        if not changes.by_id:
            return folded
        unchanged = (each for each in folded if each.attachment_id not in changes.by_id)
        found = chain(unchanged, filter(None, changes.by_id.values()))
        return sorted(found, key=lambda each: folds.sort_key(each.relative_path))

    def require_kept(self, folder: str = "", *, recursive: bool = True) -> None:
        """Only a version that has since been replaced can have been pruned, so the fold is not read."""
        if self._head.pruned_versions and self.sequence < self._head.files_sequence:
            prefix = folds.key_prefix(folder, recursive=recursive)
            points.require_kept(row.entry for row in _within(self._changes().rows, prefix, prefix + _LAST))

    def cited(self) -> set[tuple[str, int]]:
        """The versions that messages cite. Only for the present."""
        if self._fold and self._head.last_message:
            try:
                return self._changes().cited.union(self._fold.cited())
            except Missing:
                self._do_without_the_fold()
        return self._changes().cited

    def nearest(self, blob: Blob) -> Blob:
        """The fold's copy of a small file, if it has one, so that many take one read. Good for an hour."""
        return self._fold.copy_of(blob) if self._fold else blob

    def gathered(self, entries: Iterable[FileEntry]) -> list[FileEntry]:
        """The entries, each pointing to its `nearest` bytes."""
        return [
            each if (blob := self.nearest(each.content)) is each.blob else replace(each, blob=blob)
            for each in entries
        ]

    def _changes(self) -> _Changes:
        if self._known_changes is None:
            self._known_changes = self._read_changes()
        return self._known_changes

    def _read_changes(self) -> _Changes:
        session, head = self._session, self._head
        folded: dict[str, FileEntry | None] = {}
        changed: dict[str, FileEntry | None] = {}
        cited: set[tuple[str, int]] = set()
        if self._is_early:
            changed = {new.attachment_id: new for _, new in points.between(session, 0, self.sequence) if new}
        else:
            last = max(head.files_sequence, head.last_message)
            for entry in session.log.entries(self._fold.sequence if self._fold else 0, last):
                if isinstance(entry, MessageEntry):
                    cited.update(entry.cited)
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
        return _Changes(changed, _rows_of(filter(None, changed.values()), gained), cited)

    def _do_without_the_fold(self) -> None:
        """A purge has removed it since the head was read."""
        self._fold = self._known_changes = None

    def _read(self, start: str, stop: str) -> tuple[Iterable[Segment], _Changes]:
        segments: Iterable[Segment] = ()
        if self._fold:
            # The fold and the log after it are read side by side.
            steps: list[Callable[[], Any]] = [partial(self._fold.segments, start, stop), self._changes]
            segments, _ = in_parallel(operator.call, steps)
        return segments, self._changes()

    def _merged(self, prefix: str, last_key: str) -> Iterator[Row]:
        start, stop = max(prefix, last_key + "\0"), prefix + _LAST
        segments, changes = self._read(start, stop)

        def folded() -> Iterator[Row]:
            for segment in segments:
                unchanged = (each for each in segment.entries if each.attachment_id not in changes.by_id)
                yield from _within(_rows_of(unchanged, segment.folders), start, stop)

        for key, parts in groupby(heapq.merge(folded(), _within(changes.rows, start, stop), key=_KEY), _KEY):
            entry, holds = None, 0
            for part in parts:
                entry, holds = part.entry or entry, holds + part.holds
            if entry or holds > 0:
                yield Row(key, part.path, entry, holds)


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
