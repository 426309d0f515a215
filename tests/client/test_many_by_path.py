"""Many files by path in few requests."""

import io
import random
from pathlib import Path

import pytest

from holdall import Conflict, InvalidRequest, LocalFileError, NotFound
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
