"""Making many AWS calls: in parallel, in batches, and again after a conflict."""

import contextvars
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from holdall_service.protocol.errors import Code, Refusal

Input = TypeVar("Input")
Output = TypeVar("Output")


def in_parallel(
    work: Callable[[Input], Output], inputs: Sequence[Input], *, workers: int = 32
) -> list[Output]:
    if len(inputs) <= 1:
        return [work(each) for each in inputs]
    with ThreadPoolExecutor(workers) as pool:
        futures = [submit(pool, partial(work, each)) for each in inputs]
        return [future.result() for future in futures]


def in_order(work: Callable[[Input], Output], inputs: Iterable[Input], *, ahead: int) -> Iterator[Output]:
    """Like `map`, with at most `ahead` results being made or waiting, so that memory stays bounded."""
    with ThreadPoolExecutor(ahead) as pool:
        begun: deque[Future[Output]] = deque()
        for each in inputs:
            begun.append(submit(pool, partial(work, each)))
            while begun and (len(begun) == ahead or begun[0].done()):
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


def submit(pool: ThreadPoolExecutor, work: Callable[[], Output]) -> Future[Output]:
    # The context carries the request id and the metrics.
    return pool.submit(contextvars.copy_context().run, work)


def batches(inputs: Sequence[Input], size: int) -> list[Sequence[Input]]:
    return [inputs[start : start + size] for start in range(0, len(inputs), size)]


def attempts(*, seconds: float = 20, longest_pause: float = 1) -> Iterator[int]:
    """Yields until the caller leaves the loop, with jittered pauses. Raises `busy` when time is up."""
    deadline = time.monotonic() + seconds
    attempt = 0
    while time.monotonic() < deadline:
        yield attempt
        time.sleep(random.uniform(0, min(longest_pause, 0.02 * 2 ** min(attempt, 10))))
        attempt += 1
    raise Refusal(Code.BUSY, "The session is taking more writes than it can order. Try again.")
