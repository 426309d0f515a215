"""Making the patch for a large file, in two steps, so that only what must be sent is ever deflated.

The pass that hashes the file also outlines it. The patch is then written from the outline and a base's table.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from holdall_service.protocol import blocks
from holdall_service.protocol.runs import runs

Item = TypeVar("Item")
Result = TypeVar("Result")
Read = Callable[[int, int], bytes]
"""Takes an offset and a size."""
Outline = list[tuple[bytes, int]]
"""The digest and size of each of a file's blocks."""

_SAMPLES, _SAMPLE_BYTES = 16, 16 * 1024
_WORTH_DEFLATING = 0.85
_TASK_BYTES, _TASKS_AHEAD = 1024 * 1024, 4
_DEFLATERS = 2


class _New(NamedTuple):
    digest: bytes
    data: bytes


def compresses(read: Read, size: int) -> bool:
    samples = [read((size - _SAMPLE_BYTES) * n // (_SAMPLES - 1), _SAMPLE_BYTES) for n in range(_SAMPLES)]
    return sum(len(blocks.deflated(each)) for each in samples) < _WORTH_DEFLATING * sum(map(len, samples))


def outline_of(pieces: Iterator[bytes]) -> Outline:
    """`pieces` runs on another thread, so reading and hashing them overlaps with cutting."""
    # This takes longer to import than a small push takes to read its files.
    from holdall._disk.cutting import blocks_of

    ahead = _in_order(lambda _: next(pieces, b""), itertools.count(), workers=1)
    try:
        return [(blocks.digest(each), len(each)) for each in blocks_of(itertools.takewhile(bool, ahead))]
    finally:
        ahead.close()


def write_patch(read: Read, outline: Outline, base_table: bytes | None, to: str) -> bool:
    """False if the file no longer has the bytes that were outlined."""
    base = [each.digest for each in blocks.blocks_in(base_table)] if base_table else []
    tasks = runs(
        _steps(read, outline, base),
        lambda each: len(each.data if isinstance(each, _New) else each),
        _TASK_BYTES,
    )
    with open(to, "wb") as file:
        for records in _in_order(_records, tasks, workers=_DEFLATERS):
            if records is None:
                return False
            file.write(records)
    return True


def _steps(read: Read, outline: Outline, base: list[bytes]) -> Iterator[bytes | _New]:
    """A COPY record for each run of the base's blocks, and each block that the base lacks."""
    places = {digest: place for place, digest in enumerate(base)}
    offset = first = count = 0
    for digest, size in outline:
        if count and base[first + count : first + count + 1] == [digest]:
            count += 1
        else:
            if count:
                yield blocks.RECORD.pack(blocks.COPY, first, count)
            first, count = places.get(digest, 0), int(digest in places)
            if not count:
                yield _New(digest, read(offset, size))
        offset += size
    if count:
        yield blocks.RECORD.pack(blocks.COPY, first, count)


def _records(steps: list[bytes | _New]) -> bytes | None:
    records = []
    for step in steps:
        if not isinstance(step, _New):
            records.append(step)
        elif blocks.digest(step.data) == step.digest:
            packed = blocks.deflated(step.data)
            records += blocks.RECORD.pack(blocks.NEW, len(step.data), len(packed)), packed
        else:
            return None
    return b"".join(records)


def _in_order(
    work: Callable[[Item], Result], items: Iterable[Item], *, workers: int
) -> Generator[Result, None, None]:
    """Like `Executor.map`, but it takes only a few items ahead, which bounds memory."""
    with ThreadPoolExecutor(workers) as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > _TASKS_AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
