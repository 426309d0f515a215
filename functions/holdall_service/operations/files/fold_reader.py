"""Reading the sections of a fold, in few requests."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain

from holdall_service.aws.bucket import Bucket, Missing
from holdall_service.items import folds, keys
from holdall_service.items.entries import Blob
from holdall_service.items.folds import Citations, Copies, Directory, Fold, Segment, Span
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.runs import runs

_READ_BYTES = 2 * MIB


class FoldReader:
    """For one operation. Raises `Missing` if a purge has removed the fold."""

    def __init__(self, bucket: Bucket, sid: str, fold: Fold) -> None:
        self.sequence = fold.sequence
        self._bucket = bucket
        self._key = keys.in_bucket(keys.BUNDLES, sid, fold.bundle_id)
        self._fold = fold
        self._segments: dict[Span, memoryview] = {}

    def segments(self, start: str, stop: str) -> Iterator[Segment]:
        """Those that may have keys in this range. The first request is made now, the rest as needed."""
        directory = self._opening[0]
        first = max(0, bisect_right(directory.first_keys, start) - 1)
        spans = directory.segments[first : bisect_left(directory.first_keys, stop)]
        reads = map(self._read_run, runs(spans, lambda span: span.size, _READ_BYTES))
        return (folds.unpacked(Segment, each) for each in chain(next(reads, []), chain.from_iterable(reads)))

    def cited(self) -> list[tuple[str, int]]:
        return folds.unpacked(Citations, self._read(self._opening[0].citations)).cited

    def copy_of(self, blob: Blob) -> Blob:
        if self._copies and (offset := self._copies.get(folds.copy_key(blob))) is not None:
            return replace(blob, object_id=self._fold.bundle_id, offset=offset)
        return blob

    @cached_property
    def _copies(self) -> dict[str, int]:
        with suppress(Missing):
            if (span := self._opening[0].copies).size:
                return folds.unpacked(Copies, self._read(span)).offsets
        return {}

    @property
    def _opening(self) -> tuple[Directory, memoryview]:
        return _first_read(self._bucket, self._key, self._fold)

    def _read_run(self, run: list[Span]) -> list[memoryview]:
        if not self._segments.keys() >= set(run):
            data = self._read(Span(run[0].offset, sum(each.size for each in run)))
            self._segments |= {each: data[each.offset - run[0].offset :][: each.size] for each in run}
        return [self._segments[each] for each in run]

    def _read(self, span: Span) -> memoryview:
        if span.offset >= self._fold.first_read:
            return self._opening[1][span.offset - self._fold.first_read :][: span.size]
        return memoryview(self._bucket.read_range(self._key, *span))


@lru_cache(maxsize=32)
def _first_read(bucket: Bucket, key: str, fold: Fold) -> tuple[Directory, memoryview]:
    """A fold never changes, so a warm function saves this read."""
    data = memoryview(bucket.read_range(key, fold.first_read, sum(fold.directory) - fold.first_read))
    return folds.unpacked(Directory, data[-fold.directory.size :]), data
