"""Spreading a build's shares over parallel invocations of the worker."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from holdall_service.aws.concurrency import in_parallel
from holdall_service.aws.workers import Throttled, WorkerFailed
from holdall_service.operations.archives.shares import SHARE, Share
from holdall_service.operations.store.service import Service
from holdall_service.telemetry import count, logger

# Lambda limits an invocation's payload to 6 MB.
_PAYLOAD_BYTES = 5_000_000


def run_share(service: Service, share: str) -> Any:
    """What an invoked worker does."""
    return to_jsonable_python(SHARE.validate_json(share).run(service.bucket))


def run_all(service: Service, shares: Sequence[Share], *, on_done: Callable[[int], None]) -> list[Any]:
    """Each share's result. This worker takes shares too, so a build ends even if Lambda has no other."""
    waiting, ours = deque(range(len(shares))), deque[int]()
    results: list[Any] = [None] * len(shares)

    def work_here() -> None:
        while (number := _take(ours, waiting)) is not None:
            results[number] = shares[number].run(service.bucket)
            on_done(number)

    def delegate() -> None:
        while (number := _take(waiting)) is not None:
            if len(payload := to_json(vars(shares[number]), bytes_mode="base64")) > _PAYLOAD_BYTES:
                ours.append(number)
                continue
            try:
                results[number] = service.workers.call({"share": payload.decode()})
            except Throttled:
                waiting.append(number)
                return
            except WorkerFailed as failure:
                # Requeue the share. One that always fails ends up in this worker, and fails the build.
                logger.warning("A worker failed its share of an archive", cause=str(failure))
                count("SharesRedone")
                waiting.append(number)
                return
            on_done(number)

    def until_failure(work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException:
            waiting.clear()
            raise

    helpers = min(len(shares), service.settings.archive_workers) - 1
    in_parallel(until_failure, [work_here, *[delegate] * helpers], workers=helpers + 1)
    work_here()
    return results


def _take(*queues: deque[int]) -> int | None:
    for queue in queues:
        with suppress(IndexError):
            return queue.popleft()
    return None
