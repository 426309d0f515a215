"""Where moves, forks, purges and pruning meet."""

from types import SimpleNamespace

from holdall_service.operations.store.session import Session
from tests.support import backstage
from tests.support.history import SMALL, contents, fork, get, names, post
from tests.support.samples import noise
from tests.support.tenants import ok, written


def move(session, source, path):
    return ok(post(session, "workspace/move", source=source, path=path))


def message_sequences(session):
    return [each["sequence"] for each in ok(get(session, "messages"))["messages"]]


def test_a_purge_in_a_fork_spares_a_new_file_at_a_path_that_the_parent_moved_from(session):
    session.write("draft.md", b"moved")
    move(session, "draft.md", "final.md")
    child = fork(session)
    child.write("draft.md", b"unrelated work")
    ok(child.purge(ok(get(child, "file", path="final.md", mode="meta"))["attachment_id"]), 204)
    assert contents(child) == {"draft.md": b"unrelated work"}


def test_a_purge_reaches_the_path_of_a_move_that_was_undone(session):
    file_id = session.write("secret", b"private")
    moved = move(session, "secret", "elsewhere")
    ok(post(session, "restore", at=moved["previous"]))
    ok(session.purge(file_id), 204)
    ok(post(session, "restore", at=moved["cursor"]))
    assert contents(session) == {}


def test_the_point_before_an_inherited_message_is_whole_or_refused(session):
    session.write("template", b"kept")
    session.write("draft", b"one")
    session.send("Change it")
    session.write("draft", b"two")
    child = fork(session)
    before = message_sequences(child)[0] - 1
    is_refused = get(child, "files", at=before).status_code == 410
    assert is_refused or contents(child, at=before) == {"template": b"kept", "draft": b"one"}


def test_a_fork_has_the_points_after_its_last_change_of_a_file(session):
    session.write("draft", b"one")
    session.write("draft", b"two")
    session.send("First question")
    session.send("Second question")
    child = fork(session)
    assert contents(child, at=message_sequences(child)[0]) == {"draft": b"two"}


def test_a_failed_operation_does_not_keep_a_purged_name(session, stack):
    session.write("private-name", b"1")
    file_id = session.write("private-name", b"22")
    ok(post(session, "prune", keep_versions=1))
    assert post(session, "forks", at=1).status_code == 410
    ok(session.purge(file_id), 204)
    backstage.sweep_in(stack, backstage.HOUR)
    assert [each for each in backstage.items(session) if "private-name" in each] == []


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


def test_a_throttled_write_does_not_make_a_fork_copy_everything_again(session, stack):
    session.write("a", b"1")
    session.send("Hello")
    stack.wait_idle()
    stored, throttled = [], []

    def throttle_once(model, params, **_):
        if model.name == "PutObject":
            stored.append(params["url"])
        if model.name == "TransactWriteItems" and b"#messages" in params["body"] and not throttled:
            throttled.append(True)
            return SimpleNamespace(status_code=400), {
                "Error": {"Code": "TransactionCanceledException"},
                "CancellationReasons": [{"Code": "ThrottlingError"}],
            }
        return None

    with backstage.on_aws_calls(throttle_once):
        assert names(fork(session)) == ["a"]
    assert (len(throttled), len(stored)) == (1, 1)


def test_pruned_bytes_do_not_stay_in_a_fold(session, stack):
    old = [noise(64, seed) for seed in range(6)]
    for number, each in enumerate(old):
        session.write(f"file-{number}", each)
    with stack.adjusted(**SMALL):
        session.send("Fold now")
        stack.wait_idle()
    session.write("file-0", b"new")
    assert ok(post(session, "prune", keep_versions=1))["versions"] == 1
    backstage.sweep_in(stack, 2 * backstage.HOUR)
    backstage.sweep_in(stack, 4 * backstage.HOUR)
    assert old[0] not in backstage.stored_bytes(session, "bundles")


def test_a_purge_spares_an_earlier_file_that_had_the_same_first_name(session):
    draft_id = session.write("draft", b"the report")
    session.send("See", [draft_id])
    move(session, "draft", "report")
    session.write("draft", b"private")
    move(session, "draft", "secret")
    ok(session.purge(ok(get(session, "file", path="secret", mode="meta"))["attachment_id"]), 204)
    assert session.read(draft_id, version=1) == b"the report"


def test_a_fork_from_before_the_cleaning_has_its_uploads_or_is_refused(tenant, stack):
    session = tenant.session(clean_on_close=True)
    at = session.send("See", [session.add("brief.txt", b"brief")])["sequence"]
    ok(post(session, "close"))
    stack.wait_idle()
    response = post(session, "forks", at=at)
    assert response.status_code == 410 or ok(response, 201)["files"] == 1
