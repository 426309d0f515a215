"""Restoring a workspace."""

import pytest

from holdall_service.operations.store.session import Session
from tests.support import backstage
from tests.support.history import SMALL, contents, entries, get, now, post
from tests.support.tenants import deleted, eventually, ok, refusal, written


def described(session):
    fields = ("path", "type", "sha256", "mode", "target", "metadata")
    return [[each[name] for name in fields] for each in entries(session, recursive=True)]


def test_undoing_a_step_takes_few_round_trips(session, stack):
    session.change(*(written(f"src/{each}", b"first %d" % each) for each in range(3)))
    at = now(session)
    session.change(*(written(f"src/{each}", b"second %d" % each) for each in range(3)))
    with backstage.counted_calls(stack) as calls:
        assert len(ok(post(session, "restore", at=at))["updated"]) == 3
    assert calls.total() <= 7, calls


@pytest.mark.parametrize("tunables", [{}, SMALL], ids=["one commit", "several"])
def test_a_restore_is_ordinary_events_and_can_be_undone(session, adjust, tunables):
    adjust(**tunables)
    session.change(
        written("run.sh", b"run", mode=0o755, metadata={"by": "me"}),
        written("same", b"same"),
        written("docs", b"a file"),
        written("out/a", b"in a folder"),
        {"path": "latest", "link": "run.sh"},
        {"path": "empty", "folder": True},
    )
    at, first = now(session), described(session)
    session.change(
        written("run.sh", b"run", mode=0o644, metadata={}),
        written("same", b"changed"),
        *map(deleted, ("docs", "out/a", "empty")),
        *(written(path, b"new") for path in ("docs/index", "out", "latest")),
    )
    session.write("same", b"same")
    second, stored = described(session), session.info()["bytes"]
    restored = ok(post(session, "restore", at=at, node_id="undo"))
    assert described(session) == first
    assert [restored[each] for each in ("created", "updated", "deleted", "conflicts")] == [
        ["docs", "empty", "out/a"], ["latest", "run.sh"], ["docs/index", "out"], [],
    ]  # fmt: skip
    events = session.events("events", after=restored["previous"])
    assert ({each["node_id"] for each in events}, events[-1]["sequence"]) == ({"undo"}, restored["cursor"])
    ok(post(session, "restore", at=restored["previous"]))
    assert (described(session), session.info()["bytes"]) == (second, stored)


def test_some_paths_can_be_restored_and_uploads_stay(session):
    paths = ("src/a", "src/b", "src2/c", "d")
    session.change(*(written(path, b"old") for path in paths), written("same", b"old"))
    session.change(*(written(path, b"new") for path in (*paths, "src/extra")))
    upload = session.add("later.txt", b"upload")
    ok(post(session, "restore", at=5, paths=["./src/", "d", "same"]))
    assert [path for path, data in contents(session).items() if data == b"new"] == ["src2/c"]
    assert refusal(post(session, "restore", at=5, paths=["src2", "typo"])) == (404, "path_not_found")
    unchanged = ok(post(session, "restore", at=5, paths=[]))
    assert unchanged["previous"] == unchanged["cursor"] == now(session)
    ok(post(session, "restore", at=0))
    assert list(contents(session)) == [f"attachments/{upload}/later.txt"]


def test_a_repeated_restore_does_not_undo_later_work(session):
    session.write("a", b"1")
    ok(post(session, "restore", at=1, key="once"))
    session.write("a", b"2")
    assert ok(post(session, "restore", at=1, key="once"))["updated"] == []
    assert refusal(post(session, "restore", at=0, key="once")) == (409, "idempotency_mismatch")
    assert contents(session) == {"a": b"2"}


def test_a_restore_is_refused_whole_by_a_limit_or_a_closed_session(tenant, adjust):
    adjust(**SMALL)
    session = tenant.session(limits={"session_files": 8})
    session.change(*(written(name, b"1") for name in "abcde"))
    session.change(*map(deleted, "abcde"))
    refused = post(session, "restore", at=5)
    assert (refused.json()["limit"], contents(session)) == ("session_files", {})
    ok(post(session, "close"))
    assert refusal(post(session, "restore", at=5, paths=["a"])) == (409, "session_closed")


def test_a_long_restore_keeps_and_reports_another_writers_work(session, stack, adjust, monkeypatch):
    session.change(*(written(name, b"old") for name in "abcde"))
    session.change(*(written(name, b"new") for name in "abcde"))
    adjust(**SMALL, longest_wait_seconds=0)
    with monkeypatch.context() as patch:
        patch.setattr("holdall_service.aws.workers.Workers.start", lambda *_: None)
        assert refusal(post(session, "restore", at=5, key="long")) == (503, "busy")
    session.change(written("c", b"theirs"), written("f", b"theirs"))
    for route in ("close", "forks"):
        assert refusal(post(session, route)) == (503, "busy")
    backstage.sweep_in(stack, 120)
    restored = ok(post(session, "restore", at=5, key="long"))
    assert (restored["updated"], restored["conflicts"]) == (list("abde"), ["c", "f"])
    assert contents(session) == dict.fromkeys("abde", b"old") | dict.fromkeys("cf", b"theirs")


def test_a_long_request_without_a_key_is_still_done_once(session, adjust):
    session.change(*(written(name, b"1") for name in "abcde"))
    adjust(**SMALL, longest_wait_seconds=0)
    answer = session.http.post(f"{session.path}/restore", json={"at": 0}, follow_redirects=False)
    assert answer.status_code == 307
    eventually(lambda: session.http.send(answer.next_request, follow_redirects=False).status_code == 200)
    assert [each["deleted"] for each in ok(get(session, "history"))["history"]] == [5, 0]


def test_a_large_copy_and_another_writer_cannot_pass_the_limit_together(tenant, adjust, monkeypatch):
    adjust(edit_steps=2)
    session = tenant.session(limits={"session_files": 8})
    session.change(*(written(f"a/{number}", b"x") for number in range(4)))
    commit, others = Session.commit, [[written(f"other/{number}", b"y") for number in range(4)]]

    def after_another_writer(self, plan, *, queued=False):
        if queued and others:
            session.try_change(*others.pop())
        return commit(self, plan, queued=queued)

    monkeypatch.setattr(Session, "commit", after_another_writer)
    post(session, "workspace/copy", source="a", path="b")
    assert not others
    assert session.info()["versions"] <= 8
