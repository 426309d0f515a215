"""How often and how patiently a failed request is repeated."""

import asyncio
import logging
import random
from dataclasses import dataclass

from holdall._errors import HoldallError, Unavailable

logger = logging.getLogger("holdall")

_LONGEST_RETRY_AFTER = 60.0
_MOST_DOUBLINGS = 30


@dataclass(frozen=True, kw_only=True)
class Retries:
    """`attempts` counts failures in a row. Pauses double from `first_pause` up to `longest_pause` seconds."""

    attempts: int = 10
    first_pause: float = 0.25
    longest_pause: float = 15.0


class Backoff:
    """Counts failures in a row, and pauses longer after each."""

    def __init__(self, retries: Retries) -> None:
        self._retries = retries
        self.failures = 0

    def reset(self) -> None:
        self.failures = 0

    async def pause_or_raise(self, error: HoldallError) -> None:
        if self.failures + 1 >= self._retries.attempts:
            raise error
        await self.pause(error)

    async def pause(self, error: HoldallError) -> None:
        doubled = self._retries.first_pause * 2 ** min(self.failures, _MOST_DOUBLINGS)
        seconds = min(doubled, self._retries.longest_pause) * random.uniform(0.5, 1)
        if isinstance(error, Unavailable):
            seconds += min(error.retry_after, _LONGEST_RETRY_AFTER)
        self.failures += 1
        logger.info("Trying again in %.1f s: %s", seconds, error)
        await asyncio.sleep(seconds)


class PollingPace:
    """Waits for background work: a tenth of the time spent so far, so quick work is seen quickly."""

    def __init__(self, *, shortest: float = 0.1) -> None:
        self._shortest = shortest
        self._waited = 0.0

    async def pause(self) -> None:
        seconds = min(max(self._waited / 10, self._shortest), 2.0)
        self._waited += seconds
        await asyncio.sleep(seconds)
