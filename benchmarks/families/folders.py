"""Folders unlike source code: a photo set and one huge log."""

import random
from functools import partial
from pathlib import Path

from benchmarks import actions
from benchmarks.families.uploads import copied_by_peer
from benchmarks.families.workspaces import checked_pull, pushed
from benchmarks.harness.files import MIB, write_random
from benchmarks.harness.packers import Restic, Tar
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Result, fastest, times_faster
from benchmarks.harness.rig import Rig
from benchmarks.harness.runs import Run

_PHOTOS, _PHOTO_BYTES = 100, (1_500_000, 5_000_000)
_LOG_BYTES = 400 * MIB


@benchmark
def photo_set(rig: Rig) -> Result:
    """Photos do not compress, so a plain copy is a peer too."""
    folder, target = _write_photos(rig.scratch / "photos"), rig.scratch / "copied"
    copy = copied_by_peer(rig, folder, "s5cmd", "--numworkers 16")
    rig.copy_to_peer_bucket(folder)
    copy_back = rig.peer("s5cmd", "--numworkers 16", "cp", rig.peer_url("s5cmd") + "*", f"{target}/")
    checked_pull(copy_back, source=folder, target=target)
    return _push_and_pull(rig, folder, other_pushes=[copy], other_pulls=[copy_back])


@benchmark
def huge_log(rig: Rig) -> Result:
    return _push_and_pull(rig, _write_log(rig.scratch / "logs"), other_pushes=[], other_pulls=[])


def _write_photos(folder: Path) -> Path:
    sizes = random.Random(0)
    for number in range(_PHOTOS):
        write_random(folder / f"IMG_{number:04}.jpg", sizes.randint(*_PHOTO_BYTES))
    return folder


def _write_log(folder: Path) -> Path:
    source = random.Random(0)
    folder.mkdir()
    with (folder / "server.log").open("w") as log:
        while log.tell() < _LOG_BYTES:
            log.writelines(
                f"{source.random() * 1e9:.3f} INFO GET /api/items/{source.getrandbits(48):x} 200\n"
                for _ in range(100_000)
            )
    return folder


def _push_and_pull(rig: Rig, folder: Path, *, other_pushes: list[Run], other_pulls: list[Run]) -> Result:
    """The push is the result, and the pull's times are among its figures. tar and restic join the peers."""
    session, target, tar, restic = rig.new_session(), rig.scratch / "pulled", Tar(rig), Restic(rig)
    checked = partial(checked_pull, source=folder, target=target)
    peers = [*other_pushes, tar.save(folder), restic.save(folder)]
    run = pushed(rig, session, folder)
    pull = checked(rig.holdall(session, actions.pull, target))
    peer_pull = fastest([*other_pulls, checked(tar.restore(target)), checked(restic.restore(folder, target))])
    figures = {"pull_seconds": pull.seconds, "peer_pull_seconds": peer_pull.seconds}
    return Result(run=run, peers=peers, figures=figures, goals=[times_faster(2, run, peers)])
