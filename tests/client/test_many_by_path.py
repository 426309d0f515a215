"""Many files by path in few requests."""

import io
import random
from pathlib import Path

import pytest

from holdall import Conflict, InvalidRequest, LimitExceeded, LocalFileError, NotFound
from tests.client.relay import ends_with, is_download, lose_answer, pass_on, reply
from tests.support.samples import noise
from tests.support.tenants import HttpSession

LARGE = noise(2**20 + 1)


def test_2500_files_are_written_and_read_in_a_few_requests(session, relay):
    chance = random.Random(1)
    wanted = {
        f"d{n % 9}/{n}": chance.randbytes(chance.randrange(9)) * chance.randrange(99) for n in range(2500)
    }
    entries = session.files.write_many(wanted, node_id="n")
    assert [(each.path, each.size) for each in entries] == [
        (path, len(data)) for path, data in wanted.items()
    ]
    assert session.files.read_many(wanted) == wanted
    assert len(relay.requests) <= 12
    [item] = session.history()
    assert item.node_id == "n"


def test_every_kind_of_source_and_of_stored_file_works(session, tenant):
    Path("local").write_bytes(b"path")
    upload = session.upload(b"upload", name="u.txt")
    HttpSession(tenant, session.id).change({"path": "link", "link": "target"})
    sources = {"/a": "local", "b": io.BytesIO(b"stream"), "big": LARGE, "empty": b"", "link": b"through"}
    assert [each.path for each in session.files.write_many(sources)] == ["a", "b", "big", "empty", "target"]

    paths = [*sources, f"attachments/{upload.attachment_id}/u.txt", "a"]
    expected = [b"path", b"stream", LARGE, b"", b"through", b"upload", b"path"]
    assert session.files.read_many(paths) == dict(zip(paths, expected, strict=True))
    session.files.download_many({path: f"out/{n}/file" for n, path in enumerate(paths[:-1])})
    assert [Path(f"out/{n}/file").read_bytes() for n in range(6)] == expected[:-1]
    assert (session.files.read_many([]), session.files.write_many({})) == ({}, [])


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ({"../b": b""}, InvalidRequest),
        ({"b": "absent"}, LocalFileError),
        ({"./a": b"twice"}, InvalidRequest),
        ({"a/b": b""}, Conflict),
    ],
)
def test_a_bad_write_stores_none_of_the_others(session, bad, error):
    with pytest.raises(error):
        session.files.write_many({"a": b"a", **bad})
    assert session.files.list() == []


def test_a_lost_answer_writes_nothing_twice(session, relay):
    relay.on(ends_with("/changes"), lose_answer)
    assert [each.version for each in session.files.write_many({"a": b"a", "b": b"b"})] == [1, 1]


def test_a_path_that_cannot_be_read_is_raised_or_skipped(session):
    session.files.write("d/a", b"a")
    with pytest.raises(NotFound, match="absent"):
        session.files.read_many(["d/a", "absent"])
    found = session.files.read_many(["absent", "d/a", "d", "../a"], skip_unreadable=True)
    assert found == {"d/a": b"a"}
    with pytest.raises(InvalidRequest, match="one path"):
        session.files.read_many("d/a")
    session.delete()
    with pytest.raises(NotFound):
        session.files.read_many(["d/a"], skip_unreadable=True)


def test_all_are_read_as_of_one_moment(session, relay):
    first = session.files.write_many({"a": b"1", "big": LARGE})

    def overtake(exchange):
        session.files.write_many({"a": b"2", "big": b"2"})
        pass_on(exchange)

    relay.on(ends_with("/file"), overtake)
    assert session.files.read_many(["a", "big"]) == {"a": b"1", "big": LARGE}
    assert session.files.read_many(["a"], at=max(each.sequence for each in first)) == {"a": b"1"}
    session.prune(keep_versions=1)
    with pytest.raises(NotFound, match="pruned"):
        session.files.read_many(["a"], at=max(each.sequence for each in first))


def test_wrong_bytes_are_never_given(session, relay):
    session.files.write_many({"a": b"right", "b": b"b" * 99})
    relay.on(is_download, reply(200, bytes(200)))
    assert session.files.read_many(["a", "b"]) == {"a": b"right", "b": b"b" * 99}


def test_a_listing_comes_a_page_at_a_time(session):
    session.files.write_many(dict.fromkeys("abc", b""))
    first = session.files.list_page(limit=2)
    session.files.delete("c")
    rest = session.files.list_page(limit=2, page=first.next_page)
    assert [each.path for each in first.entries + rest.entries] == ["a", "b", "c"]
    assert rest.next_page is None


@pytest.mark.parametrize("large", [b"small", LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    ("one", "other", "error"), [("big", "big/a", Conflict), ("link/z", "real/z", InvalidRequest)]
)
def test_writes_that_clash_store_nothing_whatever_their_size(session, tenant, large, one, other, error):
    HttpSession(tenant, session.id).change({"path": "link", "link": "real"})
    with pytest.raises(error):
        session.files.write_many({one: large, other: b"1"})
    assert [each.path for each in session.files.list()] == ["link"]


@pytest.mark.parametrize("to", ["out/file", "out/"])
def test_two_downloads_to_one_place_are_refused(session, to):
    session.files.write_many({"p/n": b"p", "q/n": b"q"})
    with pytest.raises(InvalidRequest, match="both"):
        session.files.download_many({"p/n": to, "q/n": f"./{to}"}, overwrite=True)
    assert not Path("out").exists()


@pytest.mark.slow
def test_more_large_files_than_one_commit_takes(session):
    large = {f"{n}.log": b"%d" % n * 2**20 + b"." for n in range(33)}
    assert [each.path for each in session.files.write_many(large)] == list(large)
    assert session.info().pending_bytes == 0


def test_a_list_is_not_a_mapping(session):
    for call in (session.files.write_many, session.files.download_many):
        with pytest.raises(InvalidRequest, match="dict"):
            call([("a", b"1")])


def test_many_paths_are_copied_moved_and_deleted_in_one_edit_each(session, relay):
    files = session.files
    files.write_many({"a": b"a", "d/b": b"b", "d/c": b"c", "e/f": b"f"})
    relay.heal()
    assert files.copy(["a", "a", "e"], ["a1", "a2", "e1"]).created == ["a1", "a2", "e1/f"]
    moved = files.move(["d/b", "e"], ["x/b", "x/e"])
    assert (moved.created, moved.deleted) == (["x/b", "x/e/f"], ["d/b", "e/f"])
    deleted = files.delete(["a1", "x", "x/b"])
    assert len(relay.requests) == 3
    assert [each.path for each in files.list()] == ["a", "a2", "d", "e1"]
    session.restore(deleted.previous)
    assert files.read_many(["a1", "x/b"]) == {"a1": b"a", "x/b": b"b"}


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (["a", "absent"], ["x", "y"], NotFound),
        (["a", "b"], ["x", "x"], Conflict),
        (["a", "b"], ["b", "x"], Conflict),
        (["a", "a"], ["x", "y"], Conflict),
        (["a", "b"], ["x", "x/b"], Conflict),
        (["a", "b"], ["x"], InvalidRequest),
        (["a", "b"], "x", InvalidRequest),
        ([], [], InvalidRequest),
        (["a"] * 2001, ["x"] * 2001, InvalidRequest),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_move_that_cannot_be_whole_moves_nothing(session, old, new, error):
    session.files.write_many({"a": b"a", "b": b"b"})
    with pytest.raises(error):
        session.files.move(old, new)
    assert [each.path for each in session.files.list()] == ["a", "b"]


def test_a_long_list_is_moved_by_a_job(session, adjust):
    adjust(edit_steps=2)
    session.files.write_many(dict.fromkeys("abcde", b"1"))
    assert session.files.move(list("abcde"), list("vwxyz")).created == list("vwxyz")


def test_sets_cannot_be_paired(session):
    session.files.write_many({"a": b"a", "b": b"b"})
    for call in (session.files.move, session.files.copy):
        with pytest.raises(InvalidRequest, match="order"):
            call({"a", "b"}, ["x", "y"])


@pytest.mark.parametrize("other", ["out/../out/file", "link/file", "out/file/within"])
def test_downloads_that_clash_by_another_name_save_nothing(session, other):
    session.files.write_many({"p": b"p", "q": b"q"})
    Path("out").mkdir()
    Path("link").symlink_to("out")
    with pytest.raises(InvalidRequest, match="both"):
        session.files.download_many({"p": "out/file", "q": other})
    assert not list(Path("out").iterdir())


@pytest.mark.slow
def test_no_more_is_staged_than_one_commit_takes(session):
    """So that a writer that fails or is killed has not uploaded everything in vain."""
    session.update(limits={"session_files": 33})
    with pytest.raises(LimitExceeded):
        session.files.write_many({f"{n}.log": b"%d" % n * 2**20 + b"." for n in range(34)})
    assert (len(session.files.list()), session.info().pending_bytes) == (32, 0)
