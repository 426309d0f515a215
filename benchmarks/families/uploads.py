"""Uploads: one large file, the same file again, and many small ones."""

import random
from collections.abc import Callable
from pathlib import Path

from benchmarks import actions
from benchmarks.harness.files import MIB, hashes_in, write_random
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
from holdall import Attachment, Session

_LARGE_BYTES = 1024 * MIB
_SMALL_FILES = 200
_SMALL_BYTES = (1_000, 20_000)
# rclone at its fastest: it hashes nothing, and does not check the destination before or after a copy.
_RCLONE_UNCHECKED = (
    "--no-check-dest --ignore-checksum --s3-no-head --s3-disable-checksum --s3-use-unsigned-payload=true"
)


@benchmark
def upload_large(rig: Rig) -> Result:
    """Timed until the file is `ready`: verified, typed and in the event log. The peer only stores."""
    folder = _large_file(rig)
    run = _upload(rig, rig.new_session(), folder)
    # The link limits rclone, so other settings take the same time.
    peers = [copied_by_peer(rig, folder, "rclone", "--s3-upload-concurrency 8 --s3-chunk-size 8M")]
    assert run.peak_bytes
    return Result(
        run=run,
        peers=peers,
        goals=[
            Goal("time / the best peer's", run.seconds / fastest(peers).seconds, at_most=1.3),
            Goal("client's peak MB", run.peak_bytes / 1e6, at_most=200),
        ],
    )


@benchmark
def upload_again(rig: Rig) -> Result:
    """Both sides compare content. rclone's time when it compares only size and date is an extra figure."""
    folder, session = _large_file(rig), rig.new_session()
    with rig.rate(float("inf")):
        _upload(rig, session, folder)
    rig.execute(["rclone", "copy", folder, rig.peer_url("rclone")], shaped=False)
    # The best of three, since a first reading may find the file gone from the page cache.
    run = fastest([_upload(rig, session, folder) for _ in range(3)])
    by_content, by_time = (
        fastest([rig.peer("rclone", settings, "copy", folder, rig.peer_url("rclone")) for _ in range(3)])
        for settings in ("--checksum", "")
    )
    require_same(rig.peer_hashes(), hashes_in(folder), where="rclone's copy")
    return Result(
        run=run,
        peers=[by_content],
        figures={"rclone_by_size_and_time_seconds": by_time.seconds},
        goals=[Goal("bytes sent", run.bytes_sent, at_most=0), times_faster(2, run, [by_content])],
    )


@benchmark
def upload_small(rig: Rig) -> Result:
    """Timed until every file is `ready`: verified, typed and in the event log. The peers only store.

    The goal is what it has been, so that a slower upload shows.
    """
    run, peers = _small_files(rig, actions.upload_many)
    return Result(
        run=run,
        peers=peers,
        goals=[Goal("API requests", run.requests("api").total(), at_most=10), within(1.3, run, peers)],
    )


@benchmark
def upload_separately(rig: Rig) -> Result:
    """The same files, each by a call of its own, from 32 threads."""
    run, peers = _small_files(rig, actions.upload_each)
    return Result(run=run, peers=peers, goals=[times_faster(2, run, peers)])


def _small_files(rig: Rig, action: Callable[..., list[Attachment]]) -> tuple[Run, list[Run]]:
    folder, sizes = rig.scratch / "small", random.Random(0)
    for number in range(_SMALL_FILES):
        write_random(folder / f"{number:03}.bin", sizes.randint(*_SMALL_BYTES))
    run = median_of_three(lambda: _upload(rig, rig.new_session(), folder, action))
    return run, [copied_by_peer(rig, folder, "s5cmd", f"--numworkers {streams}") for streams in (32, 64, 256)]


def _large_file(rig: Rig) -> Path:
    return write_random(rig.scratch / "large" / "large.bin", _LARGE_BYTES).parent


def _upload(
    rig: Rig, session: Session, folder: Path, action: Callable[..., list[Attachment]] = actions.upload_many
) -> Run:
    run = rig.holdall(session, action, sorted(folder.iterdir()))
    stored = rig.stored_hashes(session, run.value)
    require_same(stored, hashes_in(folder), where="Holdall's copy")
    return run


def copied_by_peer(rig: Rig, folder: Path, program: str, settings: str) -> Run:
    command = ["copy", *_RCLONE_UNCHECKED.split()] if program == "rclone" else ["cp"]
    run = rig.peer(program, settings, *command, f"{folder}/", rig.peer_url(program))
    require_same(rig.peer_hashes(), hashes_in(folder), where=f"{program}'s copy")
    rig.empty_peer_bucket()
    return run
