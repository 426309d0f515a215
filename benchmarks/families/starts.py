"""How long things take to start: each function, the command line, and local mode."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import cold_function
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.programs import BUILD
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Goal, Result
from benchmarks.harness.rig import Rig
from benchmarks.harness.runs import Run

_TRIES, _COLD_TRIES = 5, 11
_FUNCTIONS_DIR = Path(__file__).parents[2] / "functions"


@benchmark
def cold_start(rig: Rig) -> Result:
    """Median time to import a function and handle its first event, with bytecode already compiled."""
    events = _first_events(rig.new_session().id, rig.token)
    environment = rig.function_environment() | {"PYTHONPATH": str(_FUNCTIONS_DIR)}
    tries = [
        {name: _cold(name, event, environment) for name, event in events.items()} for _ in range(_COLD_TRIES)
    ]
    usual = {name: statistics.median(each[name] for each in tries) for name in events}
    empty = usual.pop("empty")
    return Result(
        run=Run(label="Holdall", started=0, seconds=usual["api"], exchanges=[]),
        peers=[Run(label="an empty FastAPI and Mangum app", started=0, seconds=empty, exchanges=[])],
        figures={f"{name}_seconds": seconds for name, seconds in usual.items()},
        goals=[
            Goal(
                f"{name}'s time / the empty app's",
                seconds / empty,
                # The poll's is what it has been, so that a slower start shows.
                at_most={"api": 1.25, "poll": 1.15}.get(name, 1),
            )
            for name, seconds in usual.items()
        ],
    )


@benchmark
def command_start(rig: Rig) -> Result:
    """The best of five, compared with a Python that does nothing."""
    holdall = str(Path(sys.executable).with_name("holdall"))
    dev = [holdall, "dev", "--port", "0", "--no-open", "--data-dir", str(rig.scratch / "dev")]
    bare, helping, ready = (
        min(_until_first_line(command) for _ in range(_TRIES))
        for command in ([sys.executable, "-c", "print()"], [holdall, "--help"], dev)
    )
    return Result(
        run=Run(label="Holdall", started=0, seconds=helping, exchanges=[]),
        peers=[Run(label="python alone", started=0, seconds=bare, exchanges=[])],
        figures={"local_mode_seconds": ready},
        goals=[
            Goal("seconds to help", helping, at_most=0.2),
            Goal("seconds to local mode", ready, at_most=3),
        ],
    )


def _until_first_line(command: list[str]) -> float:
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        line, seconds = process.stdout.readline(), time.monotonic() - started
        process.terminate()
    if not line:
        raise BenchmarkError(f"{' '.join(command)} printed nothing.")
    return seconds


def _cold(name: str, event: Any, environment: dict[str, str]) -> float:
    command = [BUILD / "lambda" / "bin" / "python", "-P", cold_function.__file__, name, json.dumps(event)]
    answer = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
    result = answer["result"] or {}
    if result.get("statusCode", 200) != 200 or result.get("batchItemFailures"):
        raise BenchmarkError(f"The {name} function answered {result}.")
    return float(answer["seconds"])


def _first_events(session_id: str, token: str) -> dict[str, Any]:
    def request(path: str, query: str = "") -> dict[str, Any]:
        return {
            "version": "2.0",
            "rawQueryString": query,
            "rawPath": path,
            "headers": {"host": "localhost", "authorization": f"Bearer {token}"},
            "requestContext": {"http": {"method": "GET", "path": path, "sourceIp": "127.0.0.1"}},
        }

    route, unknown = f"/api/sessions/{session_id}", "0" * 32
    keys = {"pk": {"S": f"{unknown}#log"}, "sk": {"S": "000000000001"}}
    arrival = json.dumps({"Records": [{"s3": {"object": {"key": f"objects/{unknown}/{unknown}"}}}]})
    return {
        "empty": request(route),
        "api": request(route),
        "poll": request(f"{route}/events", "wait_seconds=0"),
        "socket": {
            "requestContext": {"eventType": "CONNECT", "connectionId": "cold"},
            "queryStringParameters": {"token": token, "session_id": session_id},
        },
        "broadcast": {
            "Records": [{"eventName": "INSERT", "dynamodb": {"Keys": keys, "SequenceNumber": "1"}}]
        },
        "ingest": {"Records": [{"messageId": "cold", "body": arrival}]},
        "worker": {"job": ["catalog", f"{unknown}#0", "job#none"]},
        "sweep": {},
        "requests": {
            "detail-type": "close_requested",
            "detail": {"tenant": "nobody", "session_id": session_id},
        },
    }
