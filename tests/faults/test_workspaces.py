from unittest.mock import patch

from holdall_service.items import chunks
from holdall_service.operations.store import index_job
from tests.faults.trials import under_every_fault
from tests.support.pictures import decoded, plain, sources
from tests.support.samples import PNG, noise

PHOTO = plain(40, 20, kind="JPEG")


@under_every_fault
def test_a_change_with_a_bundle(world):
    session = world.session()
    session.push({"changed.txt": b"one", "removed.txt": b"two"})
    yield
    session.push({"changed.txt": b"three", "removed.txt": None, "src/new.png": PNG})


@under_every_fault
def test_a_change_that_conflicts(world):
    session = world.session()
    session.push({"report.md": b"first"})
    yield
    session.push_and_lose("report.md", b"second")


@under_every_fault
def test_a_change_with_a_staged_upload(world):
    session = world.session()
    yield
    session.push({"staged.bin": noise(64)}, staged=["staged.bin"])


@under_every_fault
def test_a_large_commit_and_its_index_job(world):
    session = world.session()
    # Small chunks and a low bar make a commit of few files as complex as one of thousands.
    with (
        patch("holdall_service.operations.workspace.changes._COSTLY_CHANGES", 4),
        patch("holdall_service.operations.store.session._INDEXED_IN_PLACE", 4),
        patch.dict(chunks.pack.__kwdefaults__, most=3),
        patch.object(index_job, "_PAGES_PER_WRITE", 16),
    ):
        yield
        session.push({f"src/{n}.bin": noise(16, n) for n in range(8)})
        yield


@under_every_fault
def test_a_message(world):
    session = world.session()
    file_id = session.form("a.png", PNG)
    yield
    session.message("What is this?", [file_id])


@under_every_fault
def test_a_projection(world):
    session = world.session()
    session.message("What is this?", [session.form("a.jpg", PHOTO)])
    wanted = {"format": "anthropic", "vision": True, "limits": {"image_edge": 16}}
    yield
    turns = session.project(**wanted)
    yield
    assert [decoded(each).size for each in sources(turns)] == [(16, 8)]
    assert session.project(**wanted) == turns
