"""Reading a version that is stored as blocks: compressed from the bucket, or from an older file on disk."""

import asyncio
import base64
from bisect import bisect_left, bisect_right
from collections.abc import AsyncGenerator, Mapping
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from holdall._disk.reader import Reader
from holdall._errors import CorruptDownload, NotFound, UnexpectedAnswer
from holdall._http import Api
from holdall._objects import Objects
from holdall._tasks import in_order, side_by_side, together
from holdall_service.protocol import blocks
from holdall_service.protocol.blocks import Block
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.runs import neighbours, runs
from holdall_service.protocol.workspaces import BlockTable

# What is fetched, inflated and handed on together. The service makes a pack of as much.
_WINDOW_BYTES = 8 * MIB
_WINDOWS_IN_MEMORY = 6
# With more, they would share the connection and all end late, with nothing to inflate meanwhile.
_WIDE_REQUESTS, _WIDE_BYTES = 3, 512 * KIB
_NARROW_REQUESTS = 16
# Reading over a gap this small is quicker than another request.
_GAP_BYTES = 128 * KIB


class Bounds:
    """Limits memory and requests. Downloads that run side by side share one."""

    def __init__(self) -> None:
        self.windows = asyncio.Semaphore(_WINDOWS_IN_MEMORY)
        self.wide = asyncio.Semaphore(_WIDE_REQUESTS)
        self.narrow = asyncio.Semaphore(_NARROW_REQUESTS)


class OldFile(NamedTuple):
    """A local file that may have some of the blocks. It may change or go at any time. Its methods block."""

    reader: Reader
    path: str

    def offsets(self) -> dict[bytes, int]:
        """Where each of its blocks begins, by digest."""
        found = self.reader.block_offsets(self.path)
        return {} if isinstance(found, OSError) else found

    def read(self, wanted: list[Block], offsets: Mapping[bytes, int]) -> dict[Block, memoryview]:
        """Those that it still has."""
        found: dict[Block, memoryview] = {}
        for group in neighbours(
            wanted, lambda each: ("", offsets[each.digest], each.size), gap=_GAP_BYTES, widest=MIB
        ):
            start, last = offsets[group[0].digest], group[-1]
            try:
                data, _ = self.reader.read(self.path, start, offsets[last.digest] + last.size - start)
            except OSError:
                break
            found |= {each: memoryview(data)[offsets[each.digest] - start :][: each.size] for each in group}
        return {block: data for block, data in found.items() if blocks.digest(data) == block.digest}


class InBlocks:
    """The version whose object is `name`."""

    def __init__(
        self, objects: Objects, name: str, *, old: OldFile | None = None, bounds: Bounds | None = None
    ) -> None:
        self._objects = objects
        self._name = name
        self._old = old
        self._bounds = bounds or Bounds()

    def forget_old_file(self) -> None:
        self._old = None

    async def read(self, start: int, stop: int) -> AsyncGenerator[list[memoryview], None]:
        """Those bytes, a window at a time. Each block is checked, but only by its digest."""
        rows, offsets = await side_by_side(self._table(), self._old_offsets())
        starts = list(accumulate((each.size for each in rows), initial=0))
        first = bisect_right(starts, start) - 1
        rows, at = rows[first : bisect_left(starts, stop)], starts[first]
        await self._objects.sign(_pack_of(each) for each in rows if each.digest not in offsets)
        windows = (
            partial(self._window, each, offsets) for each in runs(rows, attrgetter("size"), _WINDOW_BYTES)
        )
        async with in_order(windows, slots=self._bounds.windows) as results:
            async for window in results:
                wanted = []
                for piece in window:
                    wanted.append(piece[max(start - at, 0) : stop - at])
                    at += len(piece)
                yield wanted

    async def _table(self) -> list[Block]:
        objects = self._objects
        found = await objects.api.get(f"{objects.route}/blocks", BlockTable, {"object": self._name})
        if found.table is None:
            raise NotFound("This version was erased before it could be fetched.")
        objects.links |= found.links
        try:
            return blocks.blocks_in(base64.b64decode(found.table))
        except ValueError as error:
            raise UnexpectedAnswer(str(error)) from None

    async def _old_offsets(self) -> dict[bytes, int]:
        return await asyncio.to_thread(self._old.offsets) if self._old else {}

    async def _window(self, rows: list[Block], offsets: Mapping[bytes, int]) -> list[memoryview]:
        found: dict[Block, memoryview] = {}

        async def fetch(group: list[Block]) -> None:
            start, stop = group[0].offset, group[-1].offset + group[-1].packed_size
            async with self._bounds.wide if stop - start > _WIDE_BYTES else self._bounds.narrow:
                packed = await self._objects.read(_pack_of(group[0]), start, stop)
            found.update(await asyncio.to_thread(_inflated, group, packed))

        if self._old and (here := [each for each in rows if each.digest in offsets]):
            found.update(await asyncio.to_thread(self._old.read, here, offsets))
        lacking = set(rows) - found.keys()
        await self._objects.sign(map(_pack_of, lacking))
        await together(
            map(fetch, neighbours(lacking, attrgetter("where"), gap=_GAP_BYTES, widest=2 * _WINDOW_BYTES))
        )
        return [found[each] for each in rows]


def in_blocks(api: Api, route: str, name: str | None) -> InBlocks | None:
    """`name` is the `blocks` of a file's metadata, and `route` the workspace's."""
    return InBlocks(Objects(api, route), name) if name else None


def _pack_of(block: Block) -> str:
    return f"p{block.pack}"


def _inflated(group: list[Block], packed: memoryview) -> dict[Block, memoryview]:
    found = {}
    for block in group:
        data = blocks.inflated(block, packed[block.offset - group[0].offset :][: block.packed_size])
        if data is None:
            raise CorruptDownload("A block that was received is not the one that was stored.")
        found[block] = memoryview(data)
    return found
