"""Running coroutines side by side."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar

First = TypeVar("First")
Second = TypeVar("Second")
Item = TypeVar("Item")


async def side_by_side(
    first: Coroutine[Any, Any, First], second: Coroutine[Any, Any, Second]
) -> tuple[First, Second]:
    """Waits for both even if one fails, since work on a thread cannot be stopped."""
    one, other = await asyncio.gather(first, second, return_exceptions=True)
    if isinstance(other, BaseException):
        raise other
    if isinstance(one, BaseException):
        raise one
    return one, other


async def together(work: Iterable[Coroutine[Any, Any, object]]) -> None:
    """The first failure stops the rest and is raised as itself. Nothing is left running."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in work:
                group.create_task(coroutine)
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


async def for_each(items: Iterable[Item], work: Callable[[Item], Awaitable[object]], *, at_once: int) -> None:
    """Like `together`, for a few items at a time."""
    waiting = iter(items)

    async def take_turns() -> None:
        for item in waiting:
            await work(item)

    await together(take_turns() for _ in range(at_once))


async def for_each_batch(
    batches: Iterator[list[Item]], work: Callable[[list[Item]], Awaitable[object]], *, at_once: int
) -> None:
    """Like `for_each`, where making a batch blocks. They are made on a thread, one at a time."""
    making = asyncio.Lock()

    async def take_turns() -> None:
        while True:
            async with making:
                if (batch := await asyncio.to_thread(next, batches, None)) is None:
                    return
            await work(batch)

    await together(take_turns() for _ in range(at_once))


@asynccontextmanager
async def in_order(
    work: Iterable[Callable[[], Coroutine[Any, Any, Item]]], *, slots: asyncio.Semaphore
) -> AsyncIterator[AsyncIterator[Item]]:
    """Runs ahead, and gives the results in order. Each holds a slot until the next one is asked for."""
    begun: asyncio.Queue[asyncio.Task[Item] | None] = asyncio.Queue()
    holding: set[asyncio.Task[Item]] = set()

    async def begin() -> None:
        try:
            for each in work:
                await slots.acquire()
                holding.add(task := asyncio.create_task(each()))
                begun.put_nowait(task)
        finally:
            begun.put_nowait(None)

    async def results() -> AsyncGenerator[Item, None]:
        while task := await begun.get():
            yield await task
            holding.remove(task)
            slots.release()
        await beginning

    beginning = asyncio.create_task(begin())
    try:
        async with aclosing(results()) as items:
            yield items
    finally:
        beginning.cancel()
        for task in holding:
            task.cancel()
            slots.release()
        await asyncio.gather(beginning, *holding, return_exceptions=True)


async def until(event: asyncio.Event, work: Awaitable[object]) -> None:
    """Waits for the work, but cancels it if the event comes first."""
    working, waiting = asyncio.ensure_future(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
    finally:
        working.cancel()
        waiting.cancel()
        await asyncio.gather(working, waiting, return_exceptions=True)


async def finish_despite_cancel(work: Coroutine[Any, Any, None], *, seconds: float) -> None:
    """If the caller is cancelled, the work gets that long to end first."""
    working = asyncio.create_task(work)
    try:
        await asyncio.shield(working)
    except asyncio.CancelledError:
        with suppress(Exception):
            await asyncio.wait_for(working, seconds)
        raise


async def to_thread_uncancelled(work: Callable[..., Item], *arguments: object) -> Item:
    """Like `to_thread`, but a cancelled caller waits for the work, so nothing it uses is closed early."""
    working = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(working)
    finally:
        while not working.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([working])
        if not working.cancelled():
            working.exception()


async def read_ahead(items: AsyncGenerator[Item, None], *, most: int) -> AsyncGenerator[list[Item], None]:
    """Reads up to `most` items ahead, and yields a list of those that came since the last yield.

    A failure is raised after the items that came before it.
    """
    waiting: list[Item] = []
    has_items, has_space = asyncio.Event(), asyncio.Event()

    async def read() -> None:
        async with aclosing(items):
            async for item in items:
                waiting.append(item)
                has_items.set()
                if len(waiting) >= most:
                    has_space.clear()
                    await has_space.wait()

    reading = asyncio.create_task(read())
    reading.add_done_callback(lambda _: has_items.set())
    try:
        while waiting or not reading.done():
            if waiting:
                run, waiting = waiting, []
                has_space.set()
                yield run
            else:
                has_items.clear()
                await has_items.wait()
        reading.result()
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
