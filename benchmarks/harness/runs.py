"""One timed run, with its counts and its cost at list prices."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.harness.capacity import read_units, write_units
from benchmarks.harness.link import Exchange, Target

# USD in us-east-1, first tier, from third-party price lists. Storage and transfer out are not included.
_LAMBDA_GB_SECOND = 0.0000133334
_LAMBDA_REQUEST = 0.20e-6
_API_REQUEST, _API_REQUEST_BYTES = 1.00e-6, 512 * 1024
_WRITE_UNIT, _READ_UNIT = 0.625e-6, 0.125e-6
_S3_WRITE_OR_LIST, _S3_READ = 0.005e-3, 0.0004e-3
_S3_PRICES = {"Get": _S3_READ, "Head": _S3_READ, "Delete": 0.0, "Abort": 0.0}
_WRITE_UNITS_PER_KEY_SECOND = 1000


class Invocation(NamedTuple):
    function: str
    seconds: float
    memory_mb: int


@dataclass(frozen=True, kw_only=True)
class Run:
    """Times are `time.monotonic()`, which all processes share. Counts include background work."""

    label: str
    started: float
    seconds: float
    exchanges: list[Exchange]
    invocations: list[Invocation] = field(default_factory=list)
    peak_bytes: int | None = None
    value: Any = None

    def requests(self, target: Target) -> Counter[str]:
        return Counter(each.operation for each in self.exchanges if each.target == target)

    @property
    def bytes_sent(self) -> int:
        """Bytes that the client or the peer sent to the bucket."""
        return sum(each.sent for each in self.exchanges if each.target == "s3" and each.side != "service")

    @property
    def lambda_bytes(self) -> int:
        """The API's bodies, and all that functions read from the bucket or write to it."""
        return sum(
            each.sent + each.received
            for each in self.exchanges
            if each.target == "api" or (each.side, each.target) == ("service", "s3")
        )

    @property
    def busiest_key_write_units(self) -> int:
        return max(write_units(self.exchanges).values(), default=0)

    @property
    def write_floor_seconds(self) -> float:
        """The least time that DynamoDB needs for the busiest partition key's writes, at its rate limit."""
        return self.busiest_key_write_units / _WRITE_UNITS_PER_KEY_SECOND

    @property
    def estimated_usd(self) -> float:
        api = sum(
            max(1, math.ceil(max(each.sent, each.received) / _API_REQUEST_BYTES))
            for each in self.exchanges
            if each.target == "api"
        )
        gb_seconds = sum(each.seconds * each.memory_mb / 1024 for each in self.invocations)
        return (
            api * _API_REQUEST
            + len(self.invocations) * _LAMBDA_REQUEST
            + gb_seconds * _LAMBDA_GB_SECOND
            + sum(count * _s3_price(operation) for operation, count in self.requests("s3").items())
            + write_units(self.exchanges).total() * _WRITE_UNIT
            + read_units(self.exchanges) * _READ_UNIT
        )

    def counts(self) -> dict[str, Any]:
        return {
            "requests": {
                "api": self.requests("api").total(),
                "s3": dict(self.requests("s3").most_common()),
                "dynamodb": dict(self.requests("dynamodb").most_common()),
            },
            "invocations": dict(Counter(each.function for each in self.invocations)),
            "bytes_sent": self.bytes_sent,
            "lambda_bytes": self.lambda_bytes,
            "busiest_key_write_units": self.busiest_key_write_units,
            "write_floor_seconds": self.write_floor_seconds,
            "client_peak_bytes": self.peak_bytes,
            "estimated_usd": round(self.estimated_usd, 8),
        }


def in_all(label: str, runs: list[Run]) -> Run:
    """Several runs, one after another, as one."""
    return Run(
        label=label,
        started=runs[0].started,
        seconds=sum(each.seconds for each in runs),
        exchanges=[exchange for each in runs for exchange in each.exchanges],
        invocations=[invocation for each in runs for invocation in each.invocations],
    )


def _s3_price(operation: str) -> float:
    prices = (price for verb, price in _S3_PRICES.items() if operation.startswith(verb))
    return next(prices, _S3_WRITE_OR_LIST)
