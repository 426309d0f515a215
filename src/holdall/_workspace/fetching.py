"""Downloading a pull's files in few requests. Files that lie close in a bundle share one range request."""

import asyncio
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import nullcontext
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from holdall._blocks import Bounds, InBlocks, OldFile
from holdall._downloads import Download, RemoteFile
from holdall._errors import CorruptDownload, local_file
from holdall._locks import open_scratch
from holdall._objects import Objects
from holdall._progress import Meter
from holdall._tasks import to_thread_uncancelled, together
from holdall_service.protocol.limits import CHANGES_BYTES, KIB, LINKS_PER_REQUEST, MIB
from holdall_service.protocol.runs import neighbours
from holdall_service.protocol.workspaces import WorkspaceFile

_IN_MEMORY_BYTES = 2 * MIB
# Reading over a gap this small is quicker than another request.
_GAP_BYTES = 256 * KIB
_WIDE_BYTES = 2 * MIB
_REQUESTS_IN_FLIGHT = 16

Deliver = Callable[[Iterable[tuple[WorkspaceFile, bytes | Path]]], None]
"""Takes files, each with its verified bytes or a scratch file of them. Runs on a thread, one at a time."""


class _Span(NamedTuple):
    """A byte range of one object in the bucket, and the files that lie in it."""

    object: str
    start: int
    stop: int
    files: list[WorkspaceFile]


class Fetcher:
    """`in_blocks` names the objects that are stored as blocks. `old_files` are those being replaced."""

    def __init__(
        self,
        objects: Objects,
        *,
        in_blocks: Set[str],
        old_files: Mapping[str, OldFile],
        scratch: Callable[[], Path],
        meter: Meter,
        deliver: Deliver,
    ) -> None:
        self._objects = objects
        self._in_blocks = in_blocks
        self._old_files = old_files
        self._scratch = scratch
        self._meter = meter
        self._deliver = deliver
        self._bounds = Bounds()
        self._writing = asyncio.Lock()
        self._wide = asyncio.Semaphore(2)

    async def fetch(self, files: Sequence[WorkspaceFile], *, prepare: Callable[[], None]) -> None:
        """`prepare` runs on a thread while the first downloads do, and ends before any is delivered."""
        await together([self._write(prepare), self._download(files)])

    async def _write(self, work: Callable[[], None]) -> None:
        async with self._writing:
            await to_thread_uncancelled(work)

    async def _download(self, files: Sequence[WorkspaceFile]) -> None:
        spans = _spans(files, self._is_large)

        async def work(waiting: Iterator[_Span]) -> None:
            for span in waiting:
                await (self._large(span) if self._is_large(span.files[0]) else self._small(span))

        while group := list(itertools.islice(spans, LINKS_PER_REQUEST)):
            await self._objects.sign({span.object for span in group} - self._in_blocks)
            waiting = iter(group)
            await together(work(waiting) for _ in range(_REQUESTS_IN_FLIGHT))

    def _is_large(self, file: WorkspaceFile) -> bool:
        return file.size > _IN_MEMORY_BYTES or file.object in self._in_blocks

    async def _small(self, span: _Span) -> None:
        # Few large ranges at once: the first then ends sooner, and its files are written during the next.
        async with self._wide if span.stop - span.start > _WIDE_BYTES else nullcontext():
            data = (
                await self._objects.read(span.object, span.start, span.stop)
                if span.stop > span.start
                else b""
            )

        files = (
            (file, _checked(file, data[file.offset - span.start :][: file.length])) for file in span.files
        )
        await self._write(partial(self._deliver, files))
        self._meter.add(sum(file.size for file in span.files))

    async def _large(self, span: _Span) -> None:
        [file], in_blocks = span.files, None
        if span.object in self._in_blocks:
            old = self._old_files.get(file.path)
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
        scratch = self._scratch() / hashlib.sha256(f"{file.sha256}{file.path}".encode()).hexdigest()
        with local_file("write", scratch), open_scratch(scratch) as target:
            await Download(self._objects.api, stored, target, self._meter.share()).run()
        await self._write(partial(self._deliver, [(file, scratch)]))


def _spans(files: Sequence[WorkspaceFile], is_large: Callable[[WorkspaceFile], bool]) -> Iterator[_Span]:
    """A large file is an object of its own, and so a span of its own, even where two paths have its bytes."""
    for run in neighbours(
        files, attrgetter("object", "offset", "length"), gap=_GAP_BYTES, widest=CHANGES_BYTES
    ):
        for group in [[each] for each in run] if is_large(run[0]) else [run]:
            yield _Span(
                group[0].object, group[0].offset, max(each.offset + each.length for each in group), group
            )


def _checked(file: WorkspaceFile, packed: bytes | memoryview) -> bytes:
    try:
        inflater = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
        data = inflater.decompress(packed, file.size + 1) if file.deflated else bytes(packed)
    except isal_zlib.error:  # type: ignore[misc]
        data = b""
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise CorruptDownload(f"The bytes received for {file.path} are not those that were stored.")
    return data
