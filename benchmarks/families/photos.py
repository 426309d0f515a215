"""A folder of photos, which do not compress."""

import random
from functools import partial
from pathlib import Path

from benchmarks import actions
from benchmarks.families.uploads import copied_by_peer
from benchmarks.families.workspaces import checked_pull, pushed
from benchmarks.harness.files import write_random
from benchmarks.harness.packers import Restic, Tar
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Result, times_faster
from benchmarks.harness.rig import Rig

_PHOTOS, _PHOTO_BYTES = 100, (1_500_000, 5_000_000)


@benchmark
def photo_set(rig: Rig) -> Result:
    """Photos do not compress, so a plain copy is a peer too."""
    folder, target = _write_photos(rig.scratch / "photos"), rig.scratch / "copied"
    copy = copied_by_peer(rig, folder, "s5cmd", "--numworkers 16")
    rig.copy_to_peer_bucket(folder)
    copy_back = rig.peer("s5cmd", "--numworkers 16", "cp", rig.peer_url("s5cmd") + "*", f"{target}/")
    checked_pull(copy_back, source=folder, target=target)
    session, tar, restic = rig.new_session(), Tar(rig), Restic(rig)
    checked = partial(checked_pull, source=folder, target=target)
    peers, run = [copy, tar.save(folder), restic.save(folder)], pushed(rig, session, folder)
    peer_pulls = [copy_back, checked(tar.restore(target)), checked(restic.restore(folder, target))]
    pulled = checked(rig.holdall(session, actions.pull, target))
    return Result(
        run=run, peers=peers, others={"restored": (pulled, peer_pulls)}, goals=[times_faster(2, run, peers)]
    )


def _write_photos(folder: Path) -> Path:
    sizes = random.Random(0)
    for number in range(_PHOTOS):
        write_random(folder / f"IMG_{number:04}.jpg", sizes.randint(*_PHOTO_BYTES))
    return folder
