"""Downloading a pull's files in few requests. Files that lie close in a bundle share one range request."""

import asyncio
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from holdall._downloads import Download, RemoteFile
from holdall._errors import CorruptDownload, HoldallError, NotFound, Unavailable, local_file
from holdall._http import Api, refusal_in
from holdall._locks import open_scratch
from holdall._progress import Meter
from holdall._retries import Backoff
from holdall._tasks import to_thread_uncancelled, together
from holdall_service.protocol.limits import CHANGES_BYTES, KIB, LINKS_PER_REQUEST, MIB
from holdall_service.protocol.runs import neighbours
from holdall_service.protocol.workspaces import Links, WantedLinks, WorkspaceFile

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
    def __init__(
        self, api: Api, route: str, *, scratch: Callable[[], Path], meter: Meter, deliver: Deliver
    ) -> None:
        self._api = api
        self._route = route
        self._scratch = scratch
        self._meter = meter
        self._deliver = deliver
        self._links: dict[str, str] = {}
        self._writing = asyncio.Lock()
        self._wide = asyncio.Semaphore(2)

    async def fetch(self, files: Sequence[WorkspaceFile], *, prepare: Callable[[], None]) -> None:
        """`prepare` runs on a thread while the first downloads do, and ends before any is delivered."""
        await together([self._write(prepare), self._download(files)])

    async def _write(self, work: Callable[[], None]) -> None:
        async with self._writing:
            await to_thread_uncancelled(work)

    async def _download(self, files: Sequence[WorkspaceFile]) -> None:
        spans = _spans(files)

        async def work(waiting: Iterator[_Span]) -> None:
            for span in waiting:
                await (self._large(span) if span.files[0].size > _IN_MEMORY_BYTES else self._small(span))

        while group := list(itertools.islice(spans, LINKS_PER_REQUEST)):
            await self._sign(*{span.object for span in group})
            waiting = iter(group)
            await together(work(waiting) for _ in range(_REQUESTS_IN_FLIGHT))

    async def _sign(self, *objects: str) -> None:
        response = await self._api.post(f"{self._route}/links", Links, WantedLinks(objects=list(objects)))
        self._links |= response.links

    async def _small(self, span: _Span) -> None:
        # Few large ranges at once: the first then ends sooner, and its files are written during the next.
        async with self._wide if span.stop - span.start > _WIDE_BYTES else nullcontext():
            data = await self._range(span) if span.stop > span.start else b""

        files = (
            (file, _checked(file, data[file.offset - span.start :][: file.length])) for file in span.files
        )
        await self._write(partial(self._deliver, files))
        self._meter.add(sum(file.size for file in span.files))

    async def _range(self, span: _Span) -> memoryview:
        backoff = Backoff(self._api.retries)
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={span.start}-{span.stop - 1}"}
        while True:
            try:
                async with self._api.link("GET", self._links[span.object], headers=headers) as response:
                    if not response.is_success:
                        raise await refusal_in(response)
                    data = memoryview(await response.aread())
                    return data if "Content-Range" in response.headers else data[span.start :]
            except NotFound:
                raise
            except HoldallError as error:
                await backoff.pause_or_raise(error)
                if not isinstance(error, Unavailable):
                    await self._sign(span.object)

    async def _large(self, span: _Span) -> None:
        [file] = span.files

        async def fresh_url() -> str:
            await self._sign(span.object)
            return self._links[span.object]

        stored = RemoteFile(
            name=file.path,
            size=file.size,
            sha256=file.sha256,
            url=self._links[span.object],
            fresh_url=fresh_url,
        )
        # The name depends on the path and the hash, so the next pull can resume a killed download.
        scratch = self._scratch() / hashlib.sha256(f"{file.sha256}{file.path}".encode()).hexdigest()
        with local_file("write", scratch), open_scratch(scratch) as target:
            await Download(self._api, stored, target, self._meter.share()).run()
        await self._write(partial(self._deliver, [(file, scratch)]))


def _spans(files: Sequence[WorkspaceFile]) -> Iterator[_Span]:
    """A large file is an object of its own, and so a span of its own, even where two paths have its bytes."""
    for run in neighbours(
        files, attrgetter("object", "offset", "length"), gap=_GAP_BYTES, widest=CHANGES_BYTES
    ):
        for group in [[each] for each in run] if run[0].size > _IN_MEMORY_BYTES else [run]:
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
