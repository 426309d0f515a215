"""Calls by path treat links as a disk does."""

import pytest

from holdall import Conflict, InvalidRequest, NotFound
from tests.client.relay import ends_with
from tests.support.samples import noise
from tests.support.tenants import HttpSession, written


@pytest.fixture
def link(session, tenant):
    return lambda path, to: HttpSession(tenant, session.id).change({"path": path, "link": to})


@pytest.fixture
def files(session, tenant, link):
    HttpSession(tenant, session.id).change(written("real/a", b"old"))
    for path, to in {"file": "real/a", "folder": "real", "broken": "real/new", "loop": "loop"}.items():
        link(path, to)
    return session.files


def types(files):
    return {entry.path: entry.type for entry in files.list(recursive=True)}


@pytest.mark.parametrize("data", [b"new", noise(2**20 + 1)], ids=["small", "large"])
@pytest.mark.parametrize(
    ("named", "real"), [("file", "real/a"), ("broken", "real/new"), ("folder/b/c", "real/b/c")]
)
def test_a_write_goes_through_links_and_leaves_them(files, named, real, data):
    before = types(files)
    assert files.write(named, data).path == real
    assert files.read(real) == files.read(named) == data
    assert types(files).items() >= before.items()


def test_a_condition_is_on_what_the_link_leads_to(files):
    version = files.write("real/a", b"second").version
    with pytest.raises(Conflict):
        files.write("file", b"lost", if_version=1)
    assert files.write("file", b"third", if_version=version).version == version + 1


def test_a_write_whose_answer_is_lost_reports_where_it_went(files, link, relay):
    def retarget_and_lose(exchange):
        exchange.forward()
        link("file", "elsewhere")
        exchange.answer(502, {}, b"")

    relay.on(ends_with("/changes"), retarget_and_lose)
    assert files.write("file", b"new").path == "real/a"
    assert "elsewhere" not in types(files)


def test_a_link_gives_no_way_round_the_rules(files, session, link):
    upload = session.upload(b"mine", name="u.txt")
    link("up", f"attachments/{upload.attachment_id}/u.txt")
    link("manifest", "attachments/attachments_manifest.json")
    link("top", ".")
    for path in ("up", "manifest", "top", "top/.holdall/state"):
        with pytest.raises(InvalidRequest, match="cannot be used"):
            files.write(path, b"x")
    with pytest.raises(NotFound):
        files.write("loop", b"x")


def test_a_linked_folder_works_as_a_folder(files):
    assert files.mkdir("folder/sub").path == "real/sub"
    assert files.mkdir("folder").path == "real"
    assert files.stat("folder/a").path == "real/a"
    assert files.copy("folder/a", "folder/b").created == ["real/b"]
    assert files.move("folder/b", "folder/sub/c").created == ["real/sub/c"]
    assert files.delete("folder/a").deleted == ["real/a"]
    assert [entry.path for entry in files.list("folder", recursive=True)] == ["real/sub", "real/sub/c"]


def test_the_link_itself_is_what_is_described_moved_and_deleted(files):
    assert files.stat("folder").type == "link"
    assert files.move("folder", "renamed").deleted == ["folder"]
    assert files.delete("renamed").deleted == ["renamed"]
    assert files.read("real/a") == b"old"


def test_a_copy_can_go_through_a_link_at_either_end(files):
    assert files.copy("file", "broken", follow=True).created == ["real/new"]
    assert files.read("broken") == b"old"
