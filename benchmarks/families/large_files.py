"""A large log and a large database: the first save, a save after a small change, and a restore."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import actions
from benchmarks.families.workspaces import checked_pull, pushed
from benchmarks.harness import large_files
from benchmarks.harness.packers import Restic, Tar
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Goal, Result, fastest, within
from benchmarks.harness.rig import Rig

_BYTES = 200_000_000


@benchmark
def large_log(rig: Rig) -> Result:
    """The change appends 1 MB."""
    return _measured(
        rig, large_files.write_log(rig.scratch / "log" / "server.log", _BYTES), large_files.append_to_log
    )


@benchmark
def large_database(rig: Rig) -> Result:
    """The change updates 20 scattered rows."""
    return _measured(
        rig, large_files.write_database(rig.scratch / "db" / "app.db", _BYTES), large_files.update_rows
    )


def _measured(rig: Rig, file: Path, change: Callable[..., None]) -> Result:
    folder, target = file.parent, rig.scratch / "pulled"
    session, tar, restic = rig.new_session(), Tar(rig), Restic(rig)
    peers, first = [tar.save(folder), restic.save(folder)], pushed(rig, session, folder)
    turns = []
    for seed in range(1, 4):
        change(file, seed=seed)
        turns.append((pushed(rig, session, folder), restic.save(folder)))
    again = sorted((ours for ours, _ in turns), key=lambda run: run.seconds)[1]
    peers_again = [fastest([theirs for _, theirs in turns]), tar.save(folder)]
    sent, sent_by_restic = (sum(run.bytes_sent for run in side) for side in zip(*turns, strict=True))
    checked = partial(checked_pull, source=folder, target=target)
    peers_restoring = [checked(tar.restore(target)), checked(restic.restore(folder, target))]
    restored = checked(rig.holdall(session, actions.pull, target))
    assert first.peak_bytes
    return Result(
        run=first,
        peers=peers,
        others={"changed": (again, peers_again), "restored": (restored, peers_restoring)},
        figures={"megabytes_sent_for_a_change": sent / len(turns) / 1e6},
        goals=[
            within(1.25, first, peers, what="first save"),
            within(1.5, again, peers_again, what="save after a change"),
            Goal("bytes sent for a change / restic's", sent / sent_by_restic, at_most=1),
            within(1.5, restored, peers_restoring, what="restore"),
        ],
    )
