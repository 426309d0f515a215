"""Every call, timed through Python and the command line, on sessions of 10 and 50,000 files."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
from websockets.sync.client import connect

from benchmarks import actions
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.files import MIB, write_random
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Goal, Result
from benchmarks.harness.rig import Rig
from benchmarks.harness.runs import Run
from holdall import File, Holdall, Session
from holdall_infra.local import LocalStack

SIZES = (10, 50_000)
# Calls whose time must not grow with the session.
_FLAT = ("meta", "read", "events", "upload")
_BY_PATH = ("files.stat", "files.read", "files.list")
_COMMITS = 200
_IDLE_SECONDS = 5


@benchmark
def every_call(rig: Rig) -> Result:
    """The files are like a node project's: small, and deep in folders. A command includes Python's start."""
    figures = {}
    for size in SIZES:
        folder = rig.scratch / str(size)
        for number in range(size):
            path = folder / "lib" / f"package{number // 50}" / "dist" / f"part{number % 5}" / f"m{number}.js"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"export const value{number} = {list(range(number % 300))};\n")
        headers = {"Authorization": f"Bearer {rig.token}"}
        with httpx.Client(base_url=rig.client.url, headers=headers, follow_redirects=True) as http:
            for name, seconds in _time_each(rig, rig.new_session(), folder, http).items():
                figures[f"{name} at {size}"] = seconds
    small, large = (sum(figures[f"{name} at {size}"] for name in _FLAT) for size in (SIZES[0], SIZES[-1]))
    return Result(
        run=Run(label="Holdall", started=0, seconds=large, exchanges=[]),
        peers=[Run(label="the same calls at 10 files", started=0, seconds=small, exchanges=[])],
        figures=figures,
        goals=[
            Goal(f"time of {', '.join(_FLAT)} / that at 10 files", large / small, at_most=1.25),
            *(
                Goal(
                    f"{name} / that at 10 files",
                    figures[f"{name} at {SIZES[-1]}"] / figures[f"{name} at {SIZES[0]}"],
                    at_most=1.5,
                )
                for name in (*_BY_PATH, "unchanged pull")
            ),
        ],
    )


@benchmark
def live_events(rig: Rig) -> Result:
    """In local mode, the time from sending a change to receiving its WebSocket frame, commit included."""
    session = rig.new_session()
    idle = rig.holdall(session, actions.long_poll, _IDLE_SECONDS)
    with LocalStack(rig.scratch / "local") as stack, Holdall(stack.url, stack.token) as client:
        live = client.create_session()
        with connect(f"{stack.ws_url}?token={stack.token}&session_id={live.id}") as socket:
            socket.recv(10)
            delays = []
            for number in range(_COMMITS):
                started = time.monotonic()
                live.register(b"%d" % number, path="a.txt")
                assert json.loads(socket.recv(10))["data"]["next_cursor"] == number + 1
                delays.append(time.monotonic() - started)
    slow = statistics.quantiles(delays, n=20)[-1]
    return Result(
        run=Run(label="Holdall", started=0, seconds=slow, exchanges=[]),
        peers=[Run(label="its own median", started=0, seconds=statistics.median(delays), exchanges=[])],
        goals=[
            Goal("seconds at the 95th percentile", slow, at_most=0.1),
            Goal(
                "reads a second while idle",
                (idle.requests("dynamodb").total() - 1) / _IDLE_SECONDS,
                at_most=3,
            ),
        ],
    )


def _time_each(rig: Rig, session: Session, folder: Path, http: httpx.Client) -> dict[str, float]:
    seconds: dict[str, float] = {}

    def timed(name: str, call: Callable[[], object], *, tries: int = 1) -> None:
        rig.settle()
        found = []
        for _ in range(tries):
            started = time.monotonic()
            call()
            found.append(time.monotonic() - started)
        seconds[name] = statistics.median(found)

    program = Path(sys.executable).with_name("holdall")
    environment = os.environ | {"HOLDALL_URL": rig.client.url, "HOLDALL_TOKEN": rig.token}

    def watch_once() -> None:
        line = [program, "watch", session.id, folder, "--json"]
        with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE) as watcher:
            watcher.stdout.readline()
            watcher.terminate()
            watcher.communicate()
        if watcher.returncode:
            raise BenchmarkError(f"holdall watch exited with {watcher.returncode}.")

    def command(*arguments: str | Path) -> Callable[[], object]:
        line = [program, *arguments]
        return lambda: subprocess.run(line, env=environment, check=True, stdout=subprocess.DEVNULL)

    def route(method: str, path: str, **body: Any) -> Callable[[], httpx.Response]:
        return lambda: http.request(method, path, **body).raise_for_status()

    workspace, target = session.workspace(folder), folder.with_suffix(".out")
    timed("push", workspace.push)
    file_id, last = next(session.events()).attachment_id, str(session.info().last_sequence - 5)
    photo = write_random(target / "photo.bin", 3 * MIB)
    upload_id, message_id = (
        session.upload(b"first", name="a.txt").attachment_id,
        session.send("Hi").message_id,
    )

    path = f"/api/sessions/{session.id}"
    one_folder = "lib/package0/dist/part0"
    one_file = f"{one_folder}/m0.js"
    begin = route("POST", f"{path}/uploads", json={"files": [{"name": "a", "size": 1}]})

    def step() -> None:
        with workspace.step("node"):
            (folder / "output.txt").write_bytes(os.urandom(100))

    quick: dict[str, Callable[[], object]] = {
        "create_session": rig.new_session,
        "config": rig.client.config,
        "sessions": lambda: list(rig.client.sessions()),
        "info": session.info,
        "erasure": session.erasure,
        "pending_uploads": session.pending_uploads,
        "upload_status": lambda: session.upload_status(upload_id),
        "log": lambda: list(session.log(after=int(last))),
        "message": lambda: session.message(message_id),
        "download": lambda: session.download(file_id, target / "got"),
        "step": step,
        "upload of a photo": lambda: session.upload(os.urandom(3 * MIB), name="photo.jpg"),
        "begin and cancel_upload": lambda: session.cancel_upload(begin().json()["uploads"][0]["upload_id"]),
        "first push of watch": lambda: next(workspace.watch()),
        "form route": route("POST", f"/api/uploads/{session.id}", files={"file": ("a.txt", b"by form")}),
        "stream route": route("GET", f"{path}/artifacts/{file_id}?mode=stream"),
        "execute route": route(
            "POST", "/api/workflow/execute", json={"session_id": session.id, "task_prompt": "Go"}
        ),
        "listing route, 100 files": route("GET", f"/api/uploads/{session.id}?limit=100"),
        "usage": rig.client.usage,
        "token": lambda: rig.client.create_token(session_id=session.id),
        "meta": lambda: session.meta(file_id),
        "versions": lambda: session.versions(file_id),
        "read": lambda: session.read(file_id),
        "events": lambda: list(session.events(after=int(last))),
        "upload": lambda: session.upload(os.urandom(10_000), name="a.bin"),
        "register": lambda: session.register(os.urandom(1000), path="one.bin"),
        "send": lambda: session.send("Look", attachments=[file_id]),
        "messages": lambda: list(session.messages()),
        "prompt": lambda: session.prompt(target / "prompt"),
        "copy": lambda: session.copy_from(session.id, [file_id]),
        "unchanged push": workspace.push,
        "files.stat": lambda: session.files.stat(one_file),
        "files.read": lambda: session.files.read(one_file),
        "files.list": lambda: session.files.list(one_folder),
        "files.read at a point": lambda: session.files.read(one_file, at=int(last)),
        "files.write": lambda: session.files.write("one.bin", os.urandom(1000)),
        "files.copy": lambda: session.files.copy(one_folder, os.urandom(4).hex()),
        "read by path route": route("GET", f"{path}/files/{one_file}"),
        "checkpoint": lambda: session.checkpoint(f"c{os.urandom(4).hex()}"),
        "diff": lambda: session.diff(int(last)),
        "history": lambda: session.history(limit=10),
    }
    for name, call in quick.items():
        timed(name, call, tries=5 if name in _FLAT + _BY_PATH else 3)
    timed("listing", session.listing)
    timed("pull", session.workspace(target / "pulled").pull)
    timed("unchanged pull", session.workspace(target / "pulled").pull, tries=3)
    timed("files.list, recursive", lambda: session.files.list(recursive=True))
    timed("fork", session.fork)
    timed("archive", session.archive)
    timed("download route, cached", route("GET", f"{path}/download"))
    timed("all events", lambda: list(session.events()))
    commands: dict[str, list[str | Path]] = {
        "usage": [],
        "doctor": [],
        "token": [],
        "session list": [],
        "session create": [],
        "session show": [session.id],
        "ls": [session.id],
        "get": [session.id, file_id, "-o", target / "got"],
        "versions": [session.id, file_id],
        "events": [session.id, "--after", last],
        "archive": [session.id, "-o", target / "all.zip"],
        "upload": [session.id, photo],
        "uploads": [session.id],
        "cp": [session.id, session.id, file_id],
        "send": [session.id, "Hi"],
        "messages": [session.id],
        "prompt": [session.id, "--dir", target / "prompt"],
        "push": [session.id, folder],
        "pull": [session.id, target / "pulled"],
        "run": [session.id, folder, "--", "touch", "new"],
        "cat": [session.id, one_file],
        "mv": [session.id, "one.bin", "two.bin"],
        "log": [session.id],
        "diff": [session.id, last],
        "restore": [session.id, last],
        "rm": [session.id, upload_id, "--yes"],
    }
    for name, arguments in commands.items():
        timed(f"holdall {name}", command(*name.split(), *arguments))
    small_files = [File(os.urandom(10_000), name="a.bin") for _ in range(200)]
    timed("upload_many", lambda: session.upload_many(small_files))
    timed("purge", lambda: session.purge(file_id))
    timed("move of every file", lambda: session.files.move("lib", "moved"))
    timed("prune", lambda: session.prune(keep_versions=1))
    timed("holdall watch", watch_once)
    separate = [write_random(target / "separate" / f"{number}.bin", 10_000) for number in range(200)]
    timed("separate uploads", lambda: actions.upload_each(session, separate))
    timed("close", session.close)
    timed("holdall session close", command("session", "close", session.id))
    timed("delete", session.delete)
    timed("holdall session delete", command("session", "delete", rig.new_session().id))
    timed("holdall erase-tenant", command("erase-tenant", "--yes"))
    return seconds
