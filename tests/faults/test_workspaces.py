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
    # With these, a commit of eight files takes the same steps as one of thousands.
    with world.stack.adjusted(
        queued_changes=4, indexed_in_commit=4, chunk_entries=3, index_pages_per_write=16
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
