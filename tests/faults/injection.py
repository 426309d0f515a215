"""Making one AWS call of one function go wrong."""

import contextvars
import re
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

from botocore.client import BaseClient
from botocore.exceptions import ClientError, ReadTimeoutError
from s3transfer.futures import BoundedExecutor


class Killed(Exception):
    """The function may catch this, but none of its later calls is made and its result is lost."""


@dataclass
class Invocation:
    function: str
    is_dead: bool = False


_invocation = contextvars.ContextVar("invocation", default=None)


class Call(NamedTuple):
    invocation: Invocation
    operation: str
    params: dict
    send: Callable

    def make(self, **changed):
        return self.send(self.params | changed)

    @property
    def writes(self):
        return not self.operation.startswith(("Get", "BatchGet", "Query", "List", "Head"))

    @property
    def label(self):
        """The same in every run of a scenario."""
        values = self.params.get("ExpressionAttributeValues", {})
        target = values.get(":pk", {}).get("S") or self.params.get("Prefix") or ""
        target = re.sub(r"[0-9a-f]{12,}", "", target)
        return f"{self.invocation.function} {self.operation} {target}".strip()


def aws_error(call, code, status, **fields):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}, **fields}
    return ClientError(response, call.operation)


def _cancelled(call, reason):
    reasons = [{"Code": reason}, *[{"Code": "None"}] * (len(call.params["TransactItems"]) - 1)]
    return aws_error(call, "TransactionCanceledException", 400, CancellationReasons=reasons)


def failed_before(call):
    raise aws_error(call, "InternalError", 500)


def failed_after(call):
    with suppress(ClientError):
        call.make()
    raise ReadTimeoutError(endpoint_url="the stand-in")


def killed_before(call):
    call.invocation.is_dead = True
    raise Killed


def killed_after(call):
    with suppress(ClientError):
        call.make()
    killed_before(call)


def sent_twice(call):
    """What boto3 does when an answer is lost."""
    with suppress(ClientError):
        call.make()
    return call.make()


def throttled(call):
    if call.operation == "TransactWriteItems":
        raise _cancelled(call, "ThrottlingError")
    if "Bucket" in call.params:
        raise aws_error(call, "SlowDown", 503)
    raise aws_error(
        call, "TooManyRequestsException" if call.operation == "Invoke" else "ThrottlingException", 400
    )


def in_conflict(call):
    if call.operation == "TransactWriteItems":
        raise _cancelled(call, "TransactionConflict")
    raise aws_error(call, "TransactionConflictException", 400)


def partly_done(call):
    """The batch's first member is left undone, inside an answer of 200."""
    if call.operation == "PutEvents":
        rest = call.params["Entries"][1:]
        done = call.make(Entries=rest)["Entries"] if rest else []
        return {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "InternalFailure"}, *done]}
    if call.operation == "DeleteObjects":
        first, *rest = call.params["Delete"]["Objects"]
        if rest:
            call.make(Delete={"Objects": rest})
        return {"Errors": [first | {"Code": "InternalError"}]}
    (table, wanted), *others = call.params["RequestItems"].items()
    if call.operation == "BatchWriteItem":
        if rest := {name: each for name, each in [(table, wanted[1:]), *others] if each}:
            call.make(RequestItems=rest)
        return {"UnprocessedItems": {table: wanted[:1]}}
    first, *rest = wanted["Keys"]
    answer = call.make(RequestItems={table: wanted | {"Keys": rest}}) if rest else {"Responses": {}}
    return answer | {"UnprocessedKeys": {table: {"Keys": [first]}}}


def torn(call):
    """The Query sees the log's last chunk, and not yet the one before it."""
    answer = call.make()
    items = answer["Items"]
    return answer | {"Items": items[:-2] + items[-1:] if len(items) > 1 else []}


def _of(*operations):
    return lambda call: call.operation in operations


def _writes(call):
    return call.writes


# A read changes nothing, so to die at one is to die before the next write, and to lose its answer is to fail.
FAULTS = {
    failed_before: lambda call: True,
    failed_after: _writes,
    killed_before: _writes,
    killed_after: _writes,
    sent_twice: _writes,
    throttled: _of("TransactWriteItems", "PutObject", "Invoke", "PostToConnection"),
    in_conflict: _of("TransactWriteItems", "PutItem", "DeleteItem"),
    partly_done: _of("BatchGetItem", "BatchWriteItem", "DeleteObjects", "PutEvents"),
    # The stream rings for a chunk only once it can be read.
    torn: lambda call: call.label.endswith("Query #log") and call.invocation.function != "BroadcastFunction",
}


class Point(NamedTuple):
    fault: Callable
    label: str
    occurrence: int

    def __str__(self):
        return f"{self.fault.__name__} at {self.label} ({self.occurrence})"


class Survey:
    """Lets every call through, and notes each way in which it could go wrong."""

    def __init__(self):
        self.points = []
        self._seen = Counter()
        self._lock = threading.Lock()

    def __call__(self, call):
        with self._lock:
            self._seen[call.label] += 1
            occurrence = self._seen[call.label]
            self.points += [
                Point(each, call.label, occurrence) for each, fits in FAULTS.items() if fits(call)
            ]
        return call.make()


class Strike:
    """Applies the fault once, to the chosen one of the calls that match."""

    def __init__(self, fault, matches, occurrence=1):
        self._fault, self._matches, self._left = fault, matches, occurrence
        self._lock = threading.Lock()
        self.has_struck = False

    @classmethod
    def at(cls, point):
        return cls(point.fault, lambda call: call.label == point.label, point.occurrence)

    def __call__(self, call):
        with self._lock:
            self._left -= self._matches(call)
            is_chosen = self._left == 0 and not self.has_struck
            self.has_struck |= is_chosen
        return self._fault(call) if is_chosen else call.make()


class Hold:
    """Stops the function that is about to make this call, with all its threads, until it is released."""

    def __init__(self, point):
        self._strike = Strike.at(point._replace(fault=self._stop))
        self._held, self._released = None, threading.Event()

    @property
    def has_struck(self):
        return self._held is not None

    def release(self):
        self._released.set()

    def __call__(self, call):
        return self._stop(call) if call.invocation is self._held else self._strike(call)

    def _stop(self, call):
        self._held = call.invocation
        self._released.wait()
        return call.make()


class _KeepingContext(ThreadPoolExecutor):
    """boto3 copies objects on threads of its own, which must die with their function."""

    def submit(self, work, *arguments):
        return super().submit(contextvars.copy_context().run, work, *arguments)


@contextmanager
def intercepting(stack, intercept):
    """Hands `intercept` each call of the functions that start meanwhile, after boto3's own retries."""
    stock = BaseClient._make_api_call

    def make_api_call(client, operation, params):
        invocation = _invocation.get()
        if invocation is None or operation == "GetSecretValue":
            return stock(client, operation, params)
        if invocation.is_dead:
            raise Killed
        return intercept(Call(invocation, operation, params, lambda given: stock(client, operation, given)))

    def mortal(function, handler):
        def invoke(event, context):
            token = _invocation.set(invocation := Invocation(function))
            try:
                result = handler(event, context)
            finally:
                _invocation.reset(token)
            if invocation.is_dead:
                raise Killed
            return result

        return invoke

    handlers = stack.functions.handlers
    with (
        patch.object(BaseClient, "_make_api_call", make_api_call),
        patch.object(BoundedExecutor, "EXECUTOR_CLS", _KeepingContext),
        patch.dict(handlers, {name: mortal(name, handler) for name, handler in handlers.items()}),
    ):
        yield
        stack.wait_idle()
