"""Pruning old versions."""

import pytest

from tests.support import backstage
from tests.support.history import SMALL, contents, fork, get, post, read
from tests.support.samples import noise
from tests.support.tenants import deleted, ok, refusal, written


def versions(session, file_id):
    return [each["version"] for each in ok(get(session, f"artifacts/{file_id}/versions"))["versions"]]


@pytest.mark.slow
def test_pruning_keeps_what_is_current_cited_or_in_a_checkpoint(session, stack, adjust):
    adjust(**SMALL)
    data = [noise(100, seed) for seed in range(7)]
    session.write("twin", data[3])
    for number, each in enumerate(data, 1):
        file_id = session.write("a", each)
        if number == 2:
            session.send("See", [file_id])
        if number == 5:
            ok(post(session, "checkpoints", name="five"), 201)
    assert ok(post(session, "prune", keep_versions=2)) == {"versions": 3, "bytes": 200}
    assert ok(post(session, "prune", keep_versions=1)) == {"versions": 1, "bytes": 100}
    assert versions(session, file_id) == [2, 5, 7]
    assert (read(session, "a", at="five"), session.read(file_id, version=2)) == (data[4], data[1])
    assert (session.info()["versions"], session.info()["bytes"]) == (4, 400 + len("See"))
    stack.wait_idle()
    stored = backstage.stored_bytes(session, "bundles")
    assert [n for n, each in enumerate(data, 1) if each in stored] == [2, 4, 5, 7]
    session.write("a", data[0])
    assert read(session, "a") == data[0]


@pytest.mark.slow
def test_a_prune_that_outlasts_its_worker_goes_on_in_another(session, stack, adjust):
    """A commit rewrites fewer than 100 chunks, and each worker here has time for one commit."""
    adjust(chunk_entries=1, rewriting_seconds=0)
    ok(post(session, "prune", keep_versions=1, older_than=5000, standing=True))
    paths = [f"{n}.txt" for n in range(20)]
    for version in range(7):
        session.change(*(written(path, f"{path} {version}".encode()) for path in paths))
    backstage.sweep_in(stack, 6000)
    assert 20 < session.info()["versions"] < 140
    for later in (6100, 6200):
        backstage.sweep_in(stack, later)
    assert session.info()["versions"] == 20
    assert contents(session) == {path: f"{path} 6".encode() for path in paths}


@pytest.mark.slow
def test_a_pruned_state_gives_a_clear_error_wherever_it_is_asked_for(session):
    [file, _] = session.change(written("src/a", b"1"), written("other/b", b"same"))
    ok(post(session, "archives", at=2))
    session.write("src/a", b"2")
    ok(post(session, "prune", keep_versions=1))
    for response in (
        get(session, "file", path="src/a", at=2),
        get(session, "files", at=2, recursive=True),
        get(session, "diff", since=2),
        session.get(file["attachment_id"], version=1),
        session.http.get(f"/api/uploads/{session.id}?at=2"),
        *(post(session, route, at=2) for route in ("restore", "forks", "archives")),
        post(session, "checkpoints", name="late", at=2),
    ):
        assert (refusal(response), "src/a" in response.json()["detail"]) == ((410, "pruned"), True)
    assert read(session, "other/b", at=2) == b"same"
    assert [(each["pruned"], each["purged"]) for each in session.events()][::2] == [
        (True, False),
        (False, False),
    ]
    child = fork(session, history=True)
    assert (contents(child), refusal(post(child, "checkpoints", name="late", at=2))) == (
        contents(session),
        (410, "pruned"),
    )


def test_age_counts_from_when_a_version_was_replaced(session, adjust):
    file_id = session.write("a", b"1")
    adjust(now=backstage.ahead_by(1000))
    session.write("a", b"2")
    assert ok(post(session, "prune", older_than=500))["versions"] == 0
    adjust(now=backstage.ahead_by(2000))
    session.write("a", b"3")
    assert ok(post(session, "prune", older_than=500, keep_versions=3))["versions"] == 0
    assert ok(post(session, "prune", older_than=500))["versions"] == 1
    assert versions(session, file_id) == [2, 3]
    assert refusal(post(session, "prune")) == (422, "invalid_parameters")


def test_a_full_session_takes_deletions_and_names_the_way_out(tenant):
    session = tenant.session(limits={"session_bytes": 1500, "session_files": 2})
    upload = session.begin("big", data := noise(1400), purpose="workspace")
    session.put_all(upload, data)
    session.complete(upload)
    session.change({"path": "big", "upload_id": upload["upload_id"]}, written("small", b"x"))
    refused = session.try_change(written("new", noise(200)))
    assert (refusal(refused), "`prune`" in refused.json()["detail"]) == ((400, "limit_exceeded"), True)
    session.change(deleted("small"))
    ok(post(session, "workspace/delete", path="big"))
    assert ok(post(session, "prune", keep_versions=1)) == {"versions": 2, "bytes": 1401}
    assert backstage.objects(session) == backstage.objects(session, "bundles") == []
    session.write("new", noise(200))


@pytest.mark.slow
def test_a_purge_also_erases_pruned_versions_names(session, stack):
    session.write("private-name", b"1")
    file_id = session.write("private-name", b"22")
    ok(post(session, "prune", keep_versions=1))
    ok(session.purge(file_id), 204)
    assert "private-name" not in "".join(backstage.items(session))
    assert (session.info()["versions"], session.info()["bytes"]) == (0, 0)


@pytest.mark.slow
def test_a_standing_rule_prunes_by_itself_until_it_is_ended(session, stack):
    ok(post(session, "prune", keep_versions=1, older_than=5000, standing=True))
    assert session.info()["prune_rule"] == {"keep_versions": 1, "older_than": 5000}
    session.write("a", b"1")
    file_id = session.write("a", b"2")
    backstage.sweep_in(stack, 120)
    assert versions(session, file_id) == [1, 2]
    backstage.sweep_in(stack, 6000)
    assert versions(session, file_id) == [2]
    session.write("a", b"3")
    backstage.sweep_in(stack, 12_000)
    assert versions(session, file_id) == [3]
    session.write("a", b"4")
    ok(post(session, "prune", standing=True))
    backstage.sweep_in(stack, 24_000)
    assert (versions(session, file_id), session.info()["prune_rule"]) == ([3, 4], None)


def test_a_failed_operation_does_not_keep_a_purged_name(session, stack):
    session.write("private-name", b"1")
    file_id = session.write("private-name", b"22")
    ok(post(session, "prune", keep_versions=1))
    assert post(session, "forks", at=1).status_code == 410
    ok(session.purge(file_id), 204)
    backstage.sweep_in(stack, backstage.HOUR)
    assert [each for each in backstage.items(session) if "private-name" in each] == []


@pytest.mark.slow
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
