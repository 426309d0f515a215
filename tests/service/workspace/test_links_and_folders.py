import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdall_service.protocol.paths import unsafe_link_because
from tests.support import backstage
from tests.support.tenants import deleted, next_frame, ok, refusal, socket_events, written


def snapshot(session):
    return ok(session.http.get(f"{session.path}/workspace/files"))


def test_nothing_that_lists_or_follows_files_shows_a_link_or_a_folder(session):
    file_id = session.write("CLAUDE.md", b"a file first")
    with session.socket(after=1) as socket:
        session.change(
            {"path": "CLAUDE.md", "link": "AGENTS.md", "mtime_ns": 5},
            {"path": "logs", "folder": True, "mode": 0o700, "mtime_ns": 6},
        )
        assert [each["type"] for each in socket_events(socket, through=4)] == ["folder", "artifact", "link"]
        session.change(deleted("logs"))
        assert next_frame(socket)["type"] == "folder_created"
    assert [each["change_type"] for each in session.events()] == ["created", "deleted"]
    assert session.listing()["attachments"] == session.listing(limit=5)["attachments"] == {}
    assert (snapshot(session)["files"], session.info()["files"]) == ([], 0)
    assert snapshot(session)["entries"] == [["CLAUDE.md", "link", 3, None, 5, "AGENTS.md"]]
    assert [session.get(file_id, **each).status_code for each in ({}, {"version": 3}, {"version": 1})] == [
        404,
        404,
        200,
    ]
    assert session.try_send("look", [file_id]).status_code == 404


def test_a_mode_stays_until_it_is_changed_and_a_time_alone_makes_no_version(session):
    session.write("key", b"1", mode=0o640, mtime_ns=1_000_000_001)
    assert session.change(written("key", b"1", mode=0o640, mtime_ns=2))[0]["change_type"] is None
    assert snapshot(session)["entries"] == [["key", "file", 1, 0o640, 1_000_000_001, None]]
    modes = []
    for fields in ({}, {"executable": True}, {}, {"mode": 0o700}):
        session.write("key", b"%d" % (len(modes) + 2), **fields)
        modes.append((snapshot(session)["entries"][0][3], session.events()[-1]["executable"]))
    assert modes == [(0o640, False), (0o750, True), (0o640, False), (0o700, True)]
    assert session.try_change(written("key", b"1", mode=0o4755)).status_code == 422


@pytest.mark.parametrize(
    "target", ["/etc/passwd", "../../x", "b/../..", "..\\..\\x", "", "../.holdall", "a\nb"]
)
def test_a_link_that_could_lead_outside_is_refused(session, target):
    assert refusal(session.try_change({"path": "a/link", "link": target})) == (400, "invalid_path")


def test_nothing_lies_under_a_link(session):
    session.change({"path": "link", "link": "."}, {"path": "logs", "folder": True}, written("logs/a", b"1"))
    for change in (written("link/a", b"1"), {"path": "link/a", "link": ".."}, {"path": "logs", "link": "a"}):
        assert refusal(session.try_change(change)) == (409, "path_conflict")


NAMES = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
TARGETS = st.lists(st.sampled_from(["a", "b", "..", "..", ".", ""]), min_size=1, max_size=4).map("/".join)


@settings(max_examples=300)
@given(st.dictionaries(NAMES, TARGETS, min_size=2))
@pytest.mark.slow
def test_no_combination_of_accepted_links_leads_outside(links):
    with tempfile.TemporaryDirectory() as outer:
        root = Path(outer, "root").resolve()
        made = [path for path in links if not any(path.startswith(f"{each}/") for each in links)]
        for path in made:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            if not unsafe_link_because(path, links[path]):
                (root / path).symlink_to(links[path])
        reached = [os.path.realpath(root / path) for path in made if (root / path).exists()]
        assert all(Path(each).is_relative_to(root) for each in reached)


def test_a_purge_erases_where_a_link_led(session, stack):
    [link] = session.change({"path": "link", "link": "a private name"})
    ok(session.purge(link["attachment_id"]), 204)
    stack.wait_idle()
    assert "private name" not in "".join(backstage.items(session))
    assert (backstage.objects(session, "bundles"), snapshot(session)["entries"]) == ([], [])
    assert (session.info()["files"], session.info()["versions"]) == (0, 0)
