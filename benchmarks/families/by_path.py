"""Files by path, as the integrations use them: many in one call, with no workspace."""

from functools import partial

from benchmarks import actions
from benchmarks.families.uploads import copied_by_peer
from benchmarks.families.workspaces import FILES, checked_pull
from benchmarks.harness.files import hashes_in, write_sources
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Result, median_of_three, times_faster
from benchmarks.harness.rig import Rig
from benchmarks.harness.runs import Run

_STREAMS = (64, 256)


@benchmark
def many_by_path(rig: Rig) -> Result:
    """The peer keeps an object for each file, since an archive cannot be read or written by path."""
    folder, target = write_sources(rig.scratch / "sources", FILES), rig.scratch / "fetched"
    paths, sessions = list(hashes_in(folder)), []

    def write() -> Run:
        sessions.append(rig.new_session())
        return rig.holdall(sessions[-1], actions.write_many, folder, paths)

    checked = partial(checked_pull, source=folder, target=target)
    written = median_of_three(write)
    writers = [copied_by_peer(rig, folder, "s5cmd", f"--numworkers {each}") for each in _STREAMS]
    fetched = median_of_three(
        lambda: checked(rig.holdall(sessions[-1], actions.download_many, target, paths))
    )
    rig.copy_to_peer_bucket(folder)
    everything = f"{rig.peer_url('s5cmd')}*"
    fetchers = [
        checked(rig.peer("s5cmd", f"--numworkers {each}", "cp", everything, f"{target}/"))
        for each in _STREAMS
    ]
    return Result(
        run=written,
        peers=writers,
        others={"fetched": (fetched, fetchers)},
        goals=[
            times_faster(2, written, writers),
            times_faster(2, fetched, fetchers)._replace(what="download / the best peer's"),
        ],
    )
