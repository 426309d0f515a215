"""Fetching many files by path. Small ones lie together in the bucket, so one range holds many."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from holdall._arguments import At, path_of, point_or_now
from holdall._disk.drafts import unpacked
from holdall._errors import InvalidRequest, NotFound
from holdall._http import Api
from holdall._objects import Objects
from holdall._spans import SPANS_IN_FLIGHT, Span, close_together
from holdall._tasks import for_each, to_thread_uncancelled
from holdall_service.protocol.limits import LINKS_PER_REQUEST
from holdall_service.protocol.runs import runs
from holdall_service.protocol.workspaces import Located, WantedPaths

_BATCHES_IN_FLIGHT, _ALONE_IN_FLIGHT = 3, 16


async def fetch(
    api: Api,
    route: str,
    paths: Iterable[str],
    at: At | None,
    *,
    take: Callable[[str, bytes], None],
    alone: Callable[[str, int], Awaitable[None]],
) -> None:
    """`take` gets each small file's checked bytes, on a thread. `alone` gets other paths, and the point."""
    left, point = dict.fromkeys(paths), point_or_now(at)
    spellings, delivering = defaultdict(list), asyncio.Lock()
    for path in left:
        with suppress(InvalidRequest):
            spellings[path_of(path)].append(path)

    async def locate(names: list[str], point: int | str | None) -> Located:
        return await api.post(f"{route}/locate", Located, WantedPaths(paths=names, at=point))

    def deliver(span: Span, fetched: memoryview | bytes) -> None:
        for file in span.files:
            if (data := unpacked(span.packed(fetched, file))) is not None:
                for path in spellings[file.path]:
                    take(path, data)
                    del left[path]

    async def read_span(objects: Objects, span: Span) -> None:
        # A purge may have removed the object. Each file is then read alone, which says why it is gone.
        with suppress(NotFound):
            fetched = await span.read(objects)
            # Several threads of such short steps would only fight for the interpreter.
            async with delivering:
                await to_thread_uncancelled(deliver, span, fetched)

    async def read_batch(names: list[str]) -> None:
        located = first if names is first_names else await locate(names, first.cursor)
        objects, spans = Objects(api, route, located.links), map(Span.of, close_together(located.files))
        await for_each(spans, lambda span: read_span(objects, span), at_once=SPANS_IN_FLIGHT)

    first_names, *later = list(runs(spellings, lambda _: 1, LINKS_PER_REQUEST)) or [[]]
    first = await locate(first_names, point)
    await for_each([first_names, *later], read_batch, at_once=_BATCHES_IN_FLIGHT)
    await for_each(left, lambda path: alone(path, first.cursor), at_once=_ALONE_IN_FLIGHT)
