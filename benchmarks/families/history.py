"""History: reading after many versions, undoing a step, and forking."""

import random
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import actions
from benchmarks.families.workspaces import FILES, checked_pull, pushed
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.files import hashes_in, write_sources
from benchmarks.harness.packers import Tar
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Goal, Result, fastest, median_of_three, require_same, times_faster
from benchmarks.harness.rig import Rig
from benchmarks.harness.runs import Run, in_all
from holdall import Session

_LIVE_FILES, _VERSIONS = 500, 50_000
_SINGLE_COMMITS = 1000
_STEP_FILES = 10


@benchmark
def long_history(rig: Rig) -> Result:
    """500 files after 50,000 versions, beside a new session of the same files.

    Whole pushes make the first 49,000. Commits of one file make the rest, so each current version is in a
    bundle of its own. Each read is timed at several lengths of the log's unfolded tail.
    """
    folder, old = write_sources(rig.scratch / "sources", _LIVE_FILES), rig.new_session()
    files = sorted(folder.rglob("*.py"))
    with rig.rate(float("inf")):
        for _ in range((_VERSIONS - _SINGLE_COMMITS) // _LIVE_FILES):
            _edit(files)
            old.workspace(folder).push()
        for _ in range(_SINGLE_COMMITS // _LIVE_FILES):
            for file in random.Random(0).sample(files, len(files)):
                _write_one(old, folder, file)
    shutil.rmtree(folder / ".holdall")
    seconds: dict[tuple[str, str], list[float]] = {}
    for turn in range(5):
        with rig.rate(float("inf")):
            for file in files[4 * turn :][:4]:
                _write_one(old, folder, file)
            new = rig.new_session()
            pushed(rig, new, folder)
        for age, session in (("old", old), ("new", new)):
            pulled = checked_pull(
                rig.holdall(session, actions.pull, target := rig.scratch / "pulled"),
                source=folder,
                target=target,
            )
            seconds.setdefault(("pull", age), []).append(pulled.seconds)
            for name, call in (("listing", session.listing), ("archive", session.archive)):
                seconds.setdefault((name, age), []).append(_seconds(rig, call))
    medians = {key: statistics.median(each) for key, each in seconds.items()}
    names = ("listing", "pull", "archive")
    old_total, new_total = (sum(medians[name, age] for name in names) for age in ("old", "new"))
    return Result(
        run=Run(label="Holdall", started=0, seconds=old_total, exchanges=[]),
        peers=[Run(label="a new session", started=0, seconds=new_total, exchanges=[])],
        figures={f"{name}, {age}": each for (name, age), each in medians.items()},
        goals=[
            Goal(f"{name} / a new session's", medians[name, "old"] / medians[name, "new"], at_most=1.5)
            for name in names
        ],
    )


@benchmark
def undo(rig: Rig) -> Result:
    """Restoring a step of 10 files among 5,000 and pulling that, beside unpacking a tar of the state."""
    folder, session, tar = write_sources(rig.scratch / "sources", FILES), rig.new_session(), Tar(rig)
    target, before = rig.scratch / "unpacked", hashes_in(folder)
    tar.save(folder)
    peers = [fastest([checked_pull(tar.restore(target), source=folder, target=target) for _ in range(3)])]
    pushed(rig, session, folder)
    point, chance = session.info().last_sequence, random.Random(0)

    def step_and_undo() -> Run:
        session.workspace(folder).pull()
        _edit(chance.sample(sorted(folder.rglob("*.py")), _STEP_FILES))
        session.workspace(folder).push("step")
        run = rig.holdall(session, actions.undo, point, folder)
        require_same(hashes_in(folder), before, where="the restored folder")
        return run

    run = median_of_three(step_and_undo)
    return Result(run=run, peers=peers, goals=[times_faster(2, run, peers)])


@benchmark
def fork(rig: Rig) -> Result:
    """5,000 files, beside what a user did without it: a pull, and a push to a new session."""
    folder, session = write_sources(rig.scratch / "sources", FILES), rig.new_session()
    pushed(rig, session, folder)
    target = rig.scratch / "pulled"
    steps = [rig.holdall(session, actions.pull, target), pushed(rig, rig.new_session(), target)]
    shutil.rmtree(target)
    both = in_all("a pull and a push", steps)
    run = median_of_three(partial(rig.holdall, session, actions.fork))
    checked_pull(
        rig.holdall(rig.client.session(run.value), actions.pull, target), source=folder, target=target
    )
    if any(each.side == "client" and each.target == "s3" for each in run.exchanges):
        raise BenchmarkError("The fork's bytes went through the client.")
    return Result(run=run, peers=[both], goals=[times_faster(2, run, [both])])


def _edit(files: list[Path]) -> None:
    for file in files:
        with file.open("a") as opened:
            opened.write("#\n")


def _write_one(session: Session, folder: Path, file: Path) -> None:
    _edit([file])
    session.register(file, path=file.relative_to(folder).as_posix())


def _seconds(rig: Rig, call: Callable[[], object]) -> float:
    rig.settle()
    started = time.monotonic()
    call()
    return time.monotonic() - started
