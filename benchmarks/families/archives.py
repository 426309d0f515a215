"""Archives, timed from the request to the finished object."""

import hashlib
import itertools
import random
import shutil
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx

from benchmarks import actions
from benchmarks.families.workspaces import FILES, pushed
from benchmarks.harness import stream_zip_peer
from benchmarks.harness.files import MIB, hashes_in, write_random, write_sources
from benchmarks.harness.link import BYTES_PER_SECOND
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Goal, Result, require_same, times_faster
from benchmarks.harness.rig import PEER_BUCKET, Rig
from benchmarks.harness.runs import Run
from holdall import Session

# The public contest RustyServerless/demo-s3-archiving zips 3,000 objects of this kind on AWS.
_OBJECTS, _CONTEST_OBJECTS = 200, 3000
# Two cores cannot fill many links at once, so `zip_fanout` makes each link this many times slower.
_SLOWDOWN = 10


@benchmark
def zip_small(rig: Rig) -> Result:
    folder = write_sources(rig.scratch / "sources", FILES)
    session = _stored_by_both(rig, folder)
    peers = [_peer(rig, folder, "isal 2")]
    run = _archive(rig, session, folder)
    shutil.rmtree(folder / ".holdall")
    started = time.monotonic()
    local_zip = Path(shutil.make_archive(str(rig.scratch / "local"), "zip", folder))
    from_disk = time.monotonic() - started
    return Result(
        run=run,
        peers=peers,
        figures={"make_archive_seconds": from_disk, "megabytes": run.value.size / 1e6},
        goals=[
            times_faster(16, run, peers),
            Goal("time / make_archive's", run.seconds / from_disk, at_most=1),
            Goal("size / make_archive's", run.value.size / local_zip.stat().st_size, at_most=1.2),
        ],
    )


@benchmark
def zip_large(rig: Rig) -> Result:
    folder = rig.scratch / "large"
    for number in range(10):
        write_random(folder / f"{number}.bin", 100 * MIB)
    session = _stored_by_both(rig, folder)
    peers, run = [_peer(rig, folder, "none")], _archive(rig, session, folder)
    return Result(
        run=run,
        peers=peers,
        figures={"bare_copy_seconds": _bare_copy_seconds(rig, folder)},
        goals=[
            times_faster(8, run, peers),
            Goal("share of the bytes through Lambda", run.lambda_bytes / 2 / run.value.size, at_most=0.1),
            Goal("workers", sum(each.function == "WorkerFunction" for each in run.invocations), at_most=1),
        ],
    )


@benchmark
def zip_fanout(rig: Rig) -> Result:
    """Objects too small to copy within S3, so several workers share them, each on its own slowed link."""
    folder, sizes = rig.scratch / "objects", random.Random(0)
    for number in range(_OBJECTS):
        write_random(folder / f"{number}.bin", sizes.randint(2_000_000, 8_000_000))
    session = _stored_by_both(rig, folder)
    with rig.rate(BYTES_PER_SECOND / _SLOWDOWN):
        peers, run = [_peer(rig, folder, "none")], _archive(rig, session, folder)
    return Result(run=run, peers=peers, figures=_contest_estimate(run), goals=[times_faster(12, run, peers)])


@benchmark
def zip_memory(rig: Rig) -> Result:
    """Peak memory when one worker zips a gigabyte of random files and text by itself."""
    folder = rig.scratch / "mixed"
    for number in range(100):
        write_random(folder / f"{number}.bin", 6 * MIB)
    with (folder / "huge.log").open("w") as log:
        log.writelines(random.Random(number).randbytes(MIB // 2).hex() for number in range(400))
    session = _stored_by_both(rig, folder)
    with rig.rate(float("inf")):
        peer, run = _peer(rig, folder, "isal 2"), rig.lone_worker(session)
    _check(rig, session.archive().url, folder, root=f"session_{session.id}/code_workspace/")
    assert run.peak_bytes
    assert peer.peak_bytes
    return Result(
        run=run,
        peers=[peer],
        figures={"peer_peak_megabytes": peer.peak_bytes / 1e6},
        goals=[Goal("worker's peak MB", run.peak_bytes / 1e6, at_most=256)],
    )


def _bare_copy_seconds(rig: Rig, folder: Path) -> float:
    """How long MinIO alone takes to copy these files into parts, with no link and no service."""
    upload = {"Bucket": PEER_BUCKET, "Key": "copies"}
    upload["UploadId"] = rig.s3.create_multipart_upload(**upload)["UploadId"]

    def copy(number: int, path: Path) -> None:
        rig.s3.upload_part_copy(**upload, PartNumber=number, CopySource=f"{PEER_BUCKET}/{path.name}")

    started = time.monotonic()
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(copy, itertools.count(1), folder.glob("*.bin")))
    return time.monotonic() - started


def _contest_estimate(run: Run) -> dict[str, float]:
    """Scales the run to the contest's size, assuming unslowed links, enough workers and no cold starts."""
    scale = _CONTEST_OBJECTS / _OBJECTS
    unslowed = replace(
        run, invocations=[each._replace(seconds=each.seconds / _SLOWDOWN) for each in run.invocations]
    )
    transfers = [each for each in run.exchanges if each.operation in ("GetObject", "UploadPart")]
    moving = max(each.ended for each in transfers) - min(each.started for each in transfers)
    return {
        "estimated_seconds_for_3000": run.seconds - moving + moving / _SLOWDOWN,
        "estimated_usd_for_3000": unslowed.estimated_usd * scale,
    }


def _stored_by_both(rig: Rig, folder: Path) -> Session:
    session = rig.new_session()
    rig.copy_to_peer_bucket(folder)
    with rig.rate(float("inf")):
        pushed(rig, session, folder)
    return session


def _archive(rig: Rig, session: Session, folder: Path) -> Run:
    run = rig.holdall(session, actions.archive)
    _check(rig, run.value.url, folder, root=f"session_{session.id}/code_workspace/")
    return run


def _peer(rig: Rig, folder: Path, deflater: str) -> Run:
    run = rig.python_peer(
        f"stream-zip, deflate: {deflater}", stream_zip_peer.zip_bucket, PEER_BUCKET, deflater
    )
    place = {"Bucket": PEER_BUCKET, "Key": stream_zip_peer.RESULT}
    _check(rig, rig.s3.generate_presigned_url("get_object", place), folder, root="")
    rig.s3.delete_object(**place)
    return run


def _check(rig: Rig, url: str | None, folder: Path, *, root: str) -> None:
    with rig.rate(float("inf")), tempfile.TemporaryFile(dir=rig.scratch) as file:
        with httpx.stream("GET", url or "", timeout=60) as response:
            file.writelines(response.raise_for_status().iter_bytes(MIB))
        with zipfile.ZipFile(file) as archive:
            found = {
                name.removeprefix(root): hashlib.file_digest(archive.open(name), "sha256").hexdigest()
                for name in archive.namelist()
                if not name.endswith("attachments/attachments_manifest.json")
            }
    require_same(found, hashes_in(folder), where="The zip")
