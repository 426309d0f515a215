"""Timing a function in a new process, so that the peak memory is that function's alone."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import anyio

from benchmarks.harness.memory import peak_bytes
from holdall import Holdall


class Timing(NamedTuple):
    started: float
    seconds: float
    peak_bytes: int
    value: Any


def in_new_process(function: Callable[..., Timing], *arguments: Any) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def timed(action: Callable[..., Any], *arguments: Any) -> Timing:
    started = time.monotonic()
    value = action(*arguments)
    return Timing(started, time.monotonic() - started, peak_bytes(), value)


def timed_on_session(
    connection: dict[str, Any], session_id: str, action: Callable[..., Any], *arguments: Any
) -> Timing:
    # httpx imports anyio's back end on first use. Do that now, since no side's start-up is timed.
    anyio.run(anyio.sleep, 0)
    with Holdall(**connection) as client:
        return timed(action, client.session(session_id), *arguments)
