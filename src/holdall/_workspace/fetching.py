"""Downloading a pull's files in few requests. Files that lie close in a bundle share one range request."""

import asyncio
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from holdall._blocks import Bounds, InBlocks
from holdall._disk.drafts import Packed
from holdall._downloads import Download, RemoteFile
from holdall._errors import local_file
from holdall._locks import open_scratch
from holdall._objects import Objects
from holdall._progress import Meter
from holdall._spans import SPAN_BYTES, SPANS_IN_FLIGHT, Span, close_together
from holdall._tasks import for_each, to_thread_uncancelled, together
from holdall._workspace.pull import Pull
from holdall_service.protocol.limits import LINKS_PER_REQUEST, MIB
from holdall_service.protocol.runs import runs
from holdall_service.protocol.workspaces import WorkspaceFile

_IN_MEMORY_BYTES = 2 * MIB
# Ranges of many files are short, and few at once. The first then ends soon, and is written during the next.
_CROWDED_SPANS = 4
# One batch is put in place while the next is drafted.
_BATCH_FILES = 200


class Fetcher:
    """Hands the files to a pull that has begun. `in_blocks` names the objects that are stored as blocks."""

    def __init__(self, pull: Pull, objects: Objects, *, in_blocks: Set[str], meter: Meter) -> None:
        self._pull = pull
        self._objects = objects
        self._in_blocks = in_blocks
        self._meter = meter
        self._bounds = Bounds()
        self._drafting, self._placing = asyncio.Lock(), asyncio.Lock()
        self._crowded = asyncio.Semaphore(_CROWDED_SPANS)

    async def fetch(self, files: Sequence[WorkspaceFile], *, prepare: Callable[[], None]) -> None:
        """`prepare` runs on a thread while the first downloads do, and ends before any is delivered."""

        async def prepared() -> None:
            async with self._drafting:
                await to_thread_uncancelled(prepare)

        await together([prepared(), self._download(files)])

    async def _deliver(self, files: Iterable[tuple[str, Packed | Path]]) -> None:
        async with self._drafting:
            made = await to_thread_uncancelled(self._pull.draft, files)
        async with self._placing:
            await to_thread_uncancelled(self._pull.place, made)

    async def _download(self, files: Sequence[WorkspaceFile]) -> None:
        spans = _spans(files, self._is_large)

        async def fetch(span: Span) -> None:
            await (self._large(span) if self._is_large(span.files[0]) else self._small(span))

        while group := list(itertools.islice(spans, LINKS_PER_REQUEST)):
            await self._objects.sign({span.object for span in group} - self._in_blocks)
            await for_each(group, fetch, at_once=SPANS_IN_FLIGHT)

    def _is_large(self, file: WorkspaceFile) -> bool:
        return file.size > _IN_MEMORY_BYTES or file.object in self._in_blocks

    async def _small(self, span: Span) -> None:
        is_crowded = len(span.files) > 1 and span.stop - span.start > SPAN_BYTES // 2
        async with self._crowded if is_crowded else nullcontext():
            data = await span.read(self._objects)

        def packed(file: WorkspaceFile) -> tuple[str, Packed]:
            return file.path, span.packed(data, file)

        await together(
            self._deliver(map(packed, some)) for some in runs(span.files, lambda _: 1, _BATCH_FILES)
        )
        self._meter.add(sum(file.size for file in span.files))

    async def _large(self, span: Span) -> None:
        [file], in_blocks = span.files, None
        if span.object in self._in_blocks:
            old = self._pull.old_file(file.path)
            in_blocks = InBlocks(self._objects, span.object, old=old, bounds=self._bounds)
        stored = RemoteFile(
            name=file.path,
            size=file.size,
            sha256=file.sha256,
            url="" if in_blocks else self._objects.links[span.object],
            fresh_url=partial(self._objects.fresh_link, span.object),
            in_blocks=in_blocks,
        )
        # The name depends on the path and the hash, so the next pull can resume a killed download.
        scratch = (
            self._pull.placer.scratch() / hashlib.sha256(f"{file.sha256}{file.path}".encode()).hexdigest()
        )
        with local_file("write", scratch), open_scratch(scratch) as target:
            await Download(self._objects.api, stored, target, self._meter.share()).run()
        await self._deliver([(file.path, scratch)])


def _spans(files: Sequence[WorkspaceFile], is_large: Callable[[WorkspaceFile], bool]) -> Iterator[Span]:
    """A large file is an object of its own, and so a span of its own, even where two paths have its bytes."""
    for run in close_together(files):
        yield from map(Span.of, [[each] for each in run] if is_large(run[0]) else [run])
