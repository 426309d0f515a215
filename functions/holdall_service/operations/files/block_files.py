"""Reading a version that is stored as blocks. Its table, named by its upload, says which packs hold them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import accumulate
from operator import attrgetter

from holdall_service.aws.bucket import Bucket, Missing
from holdall_service.aws.concurrency import in_order, in_parallel
from holdall_service.items import keys
from holdall_service.protocol import blocks
from holdall_service.protocol.blocks import Block
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.runs import neighbours, runs

# What is read, checked and stored together. It is more than the smallest part of a multipart upload.
WINDOW_BYTES = 8 * MIB
WINDOWS_AHEAD = 6
# Reading over a gap this small is quicker than another request.
_GAP_BYTES = 128 * KIB


def table_key(sid: str, upload_id: str) -> str:
    return keys.in_bucket(keys.BLOCKS, sid, f"{upload_id}.table")


def pack_key(sid: str, pack: str) -> str:
    return keys.in_bucket(keys.BLOCKS, sid, pack)


@lru_cache(maxsize=4)
def table(bucket: Bucket, sid: str, upload_id: str) -> list[Block]:
    """A table never changes, so a warm function saves this read."""
    return blocks.blocks_in(bucket.read(table_key(sid, upload_id)))


def charged(stored: Iterable[Block]) -> int:
    """What blocks count towards the quota. A version's table counts too."""
    return sum(max(each.size, each.packed_size) for each in stored)


def close_together(wanted: Iterable[Block]) -> list[list[Block]]:
    """In groups that one request can read."""
    return list(neighbours(set(wanted), attrgetter("where"), gap=_GAP_BYTES, widest=2 * WINDOW_BYTES))


def packed(bucket: Bucket, sid: str, groups: list[list[Block]]) -> dict[Block, memoryview]:
    def read(group: list[Block]) -> dict[Block, memoryview]:
        start, last = group[0].offset, group[-1]
        size = last.offset + last.packed_size - start
        data = memoryview(bucket.read_range(pack_key(sid, last.pack), start, size))
        return {each: data[each.offset - start :][: each.packed_size] for each in group}

    return {block: data for found in in_parallel(read, groups, workers=8) for block, data in found.items()}


def inflated(block: Block, data: memoryview) -> bytes:
    """Raises `Missing` for a block that a purge or a prune has erased."""
    if (content := blocks.inflated(block, data)) is None:
        raise Missing
    return content


def stream(bucket: Bucket, sid: str, rows: Iterable[Block]) -> Iterator[bytes]:
    """In pieces of a window each, and in bounded memory."""
    windows = runs(rows, attrgetter("size"), WINDOW_BYTES)
    return in_order(partial(_content, bucket, sid), windows, ahead=WINDOWS_AHEAD)


def read_range(bucket: Bucket, sid: str, upload_id: str, start: int, stop: int) -> bytes:
    rows = table(bucket, sid, upload_id)
    starts = list(accumulate((each.size for each in rows), initial=0))
    first = bisect_right(starts, start) - 1
    data = b"".join(stream(bucket, sid, rows[first : bisect_left(starts, stop)]))
    return data[start - starts[first] : stop - starts[first]]


def _content(bucket: Bucket, sid: str, window: list[Block]) -> bytes:
    found = packed(bucket, sid, close_together(window))
    return b"".join([inflated(each, found[each]) for each in window])


def with_only(pack: bytes, kept: Iterable[Block]) -> bytes:
    """The pack with zeros in place of every other block, so that none has to move."""
    result = bytearray(len(pack))
    for _, offset, size in map(attrgetter("where"), kept):
        result[offset : offset + size] = pack[offset : offset + size]
    return bytes(result)
