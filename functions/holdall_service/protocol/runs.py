"""Cutting work into runs: of about one weight, or of byte ranges that lie close together."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def runs(items: Iterable[Item], weigh: Callable[[Item], int], full: int) -> Iterator[list[Item]]:
    """Consecutive groups of items. Each ends as soon as its weight reaches `full`."""
    run: list[Item] = []
    weight = 0
    for item in items:
        run.append(item)
        weight += weigh(item)
        if weight >= full:
            yield run
            run, weight = [], 0
    if run:
        yield run


def neighbours(
    items: Iterable[Item], where: Callable[[Item], tuple[str, int, int]], *, gap: int, widest: int
) -> Iterator[list[Item]]:
    """Groups byte ranges that one request can read. `where` gives each one's object, offset and length.

    A group has no gap wider than `gap`, and spans more than `widest` only if one range does.
    """
    run: list[Item] = []
    run_object, start, stop = "", 0, 0
    for item in sorted(items, key=where):
        name, offset, length = where(item)
        if run and (name != run_object or offset - stop > gap or offset + length - start > widest):
            yield run
            run = []
        if not run:
            run_object, start, stop = name, offset, offset
        run.append(item)
        stop = max(stop, offset + length)
    if run:
        yield run
