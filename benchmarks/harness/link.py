"""A link of limited speed, and the record of what crosses it."""

import threading
import time
from dataclasses import dataclass
from typing import Literal

BYTES_PER_SECOND = 78e6
Side = Literal["client", "service", "peer"]
Target = Literal["api", "s3", "dynamodb"]
DELAY_SECONDS: dict[Target, float] = {"api": 0.015, "s3": 0.015, "dynamodb": 0.010}
# A request with this header uses the link that it names, instead of the one that its side shares.
LINK_HEADER = "x-benchmark-link"
# Sleeps overshoot. A sender may catch up by this much, or the link would be slower than its stated rate.
_CATCH_UP_SECONDS = 0.005


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """One request and its answer. Sizes are those of the bodies; only DynamoDB's bodies are kept."""

    side: Side
    target: Target
    link: str
    operation: str
    status: int
    sent: int
    received: int
    started: float
    ended: float
    request: bytes = b""
    answer: bytes = b""


class Lane:
    """One direction of a link. All its senders together stay within the rate."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def carry(self, size: int, rate: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._free_at = arrival = max(self._free_at, now - _CATCH_UP_SECONDS) + size / rate
        if arrival > now:
            time.sleep(arrival - now)
