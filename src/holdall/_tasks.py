"""Running coroutines side by side."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

First = TypeVar("First")
Second = TypeVar("Second")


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
