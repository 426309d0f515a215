"""Workspaces of real source files: push, pull, and push again."""

import random
import shutil
from functools import partial
from pathlib import Path

from benchmarks import actions
from benchmarks.harness.files import hashes_in, write_sources
from benchmarks.harness.packers import Restic, Tar
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import (
    Goal,
    Result,
    fastest,
    median_of_three,
    require_same,
    times_faster,
    within,
)
from benchmarks.harness.rig import Rig
from benchmarks.harness.runs import Run
from holdall import Session

FILES = 5000
_RCLONE_SYNC = "--transfers 64 --checkers 64 --fast-list --update --use-server-modtime"


@benchmark
def push(rig: Rig) -> Result:
    """Timed until every event can be read. The peers only store."""
    folder = write_sources(rig.scratch / "sources", FILES)
    tar = Tar(rig)
    peers = [fastest([tar.save(folder) for _ in range(3)]), Restic(rig).save(folder)]
    run, peer = median_of_three(lambda: pushed(rig, rig.new_session(), folder)), fastest(peers)
    return Result(
        run=run,
        peers=peers,
        figures={"source_megabytes": sum(each.stat().st_size for each in _files(folder)) / 1e6},
        goals=[
            within(2, run, peers),
            Goal("cost / the best peer's", run.estimated_usd / peer.estimated_usd, at_most=1),
            Goal("seconds that DynamoDB needs for the busiest key", run.write_floor_seconds, at_most=2),
        ],
    )


@benchmark
def pull(rig: Rig) -> Result:
    folder, session = write_sources(rig.scratch / "sources", FILES), rig.new_session()
    target, tar, restic = rig.scratch / "pulled", Tar(rig), Restic(rig)
    tar.save(folder)
    restic.save(folder)
    pushed(rig, session, folder)
    checked = partial(checked_pull, source=folder, target=target)
    peers = [
        fastest([checked(tar.restore(target)) for _ in range(3)]),
        checked(restic.restore(folder, target)),
    ]
    run = median_of_three(lambda: checked(rig.holdall(session, actions.pull, target)))
    return Result(run=run, peers=peers, goals=[within(2, run, peers)])


@benchmark
def push_unchanged(rig: Rig) -> Result:
    return _push_again(rig, edited_files=0)


@benchmark
def push_ten_changes(rig: Rig) -> Result:
    return _push_again(rig, edited_files=10)


@benchmark
def push_tenfold(rig: Rig) -> Result:
    """50,000 files, beside Holdall's own time for 5,000."""
    few, many = (write_sources(rig.scratch / str(count), count) for count in (FILES, 10 * FILES))
    small = median_of_three(lambda: pushed(rig, rig.new_session(), few))
    large = pushed(rig, rig.new_session(), many)
    assert large.peak_bytes
    return Result(
        run=large,
        peers=[small],
        goals=[
            Goal("time / the time for 5,000", large.seconds / small.seconds, at_most=11),
            Goal("client's peak MB", large.peak_bytes / 1e6, at_most=300),
        ],
    )


def pushed(rig: Rig, session: Session, folder: Path) -> Run:
    run = rig.holdall(session, actions.push, folder)
    listed = {each.extra["relative_path"]: each.ref.sha256 for each in session.listing().attachments.values()}
    require_same(listed, hashes_in(folder), where="Holdall's listing")
    return run


def checked_pull(run: Run, *, source: Path, target: Path) -> Run:
    """Removes the target, so that the next pull starts from nothing."""
    require_same(hashes_in(target), hashes_in(source), where=f"{run.label}'s pull")
    shutil.rmtree(target)
    return run


def _push_again(rig: Rig, *, edited_files: int) -> Result:
    folder, session = write_sources(rig.scratch / "sources", FILES), rig.new_session()
    tar, restic, chance = Tar(rig), Restic(rig), random.Random(0)
    rig.copy_to_peer_bucket(folder)
    restic.save(folder)
    pushed(rig, session, folder)

    def edited() -> Path:
        for path in chance.sample(sorted(_files(folder)), edited_files):
            with path.open("a") as file:
                file.write("# edited\n")
        return folder

    sync = ["sync", "--exclude=/.holdall/**"]
    peers = [rig.peer("rclone", _RCLONE_SYNC, *sync, edited(), rig.peer_url("rclone"))]
    require_same(rig.peer_hashes(), hashes_in(folder), where="rclone's copy")
    peers += [tar.save(edited()), restic.save(edited())]
    pushed(rig, session, folder)
    run = median_of_three(lambda: pushed(rig, session, edited()))
    return Result(run=run, peers=peers, goals=[times_faster(2, run, peers)])


def _files(folder: Path) -> list[Path]:
    return list(folder.rglob("*.py"))
