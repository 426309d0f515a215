"""Promise 11: reading a session costs what it holds now, however long its history is."""

import pytest

from holdall_service.handlers import runtime
from tests.support import backstage
from tests.support.history import SMALL, contents, folds_of, get, names, now
from tests.support.tenants import deleted, ok, written


def work_of(stack, read):
    """The AWS calls that a read makes, and the table items that its queries return."""
    items = []
    with (
        backstage.counted_calls(stack) as calls,
        backstage.on_aws_calls(lambda parsed, **_: items.append(parsed.get("Count", 0)), when="after-call"),
    ):
        assert read().status_code == 200
    return calls.total(), sum(items)


@pytest.mark.slow
def test_reads_cost_the_same_after_many_versions(session, stack):
    for version in range(8):
        session.change(*(written(f"src{n % 5}/{n}", b"%d %d" % (n, version)) for n in range(200)))
    for n in range(100):
        session.write(f"src{n % 5}/{n}", b"single %d" % n)
    for read in (
        lambda: session.http.get(f"/api/uploads/{session.id}"),
        lambda: session.http.get(f"/api/uploads/{session.id}?limit=1000"),
        lambda: get(session, "workspace/files"),
        lambda: get(session, "files", folder="src1"),
    ):
        calls, items = work_of(stack, read)
        assert (calls <= 5, items <= 17) == (True, True), (calls, items)
    assert len({row[4] for row in ok(get(session, "workspace/files"))["files"]}) <= 19


@pytest.mark.slow
def test_a_session_reads_the_same_without_its_fold(session, stack, adjust):
    adjust(**SMALL)
    for n in range(6):
        session.write(f"folder{n % 2}/{n}", b"%d" % n)
    file_id = session.write("cited", b"first")
    session.send("See", [file_id])
    session.change(*(written(f"more/{n}", b"x") for n in range(5)), deleted("cited"))
    stack.wait_idle()

    def seen():
        paths = [row[0] for row in ok(get(session, "workspace/files"))["files"]]
        return contents(session), names(session), paths

    before = seen()
    assert f"attachments/{file_id}/v1/cited" in before[2]
    for key in folds_of(session):
        runtime.service().bucket.delete(key)
    assert seen() == before


def test_a_replaced_fold_is_removed_after_an_hour(session, stack, adjust):
    adjust(**SMALL)
    for n in range(2):
        session.change(*(written(name, b"%d" % n) for name in "abcde"))
        stack.wait_idle()
    old, new = folds_of(session)
    backstage.sweep_in(stack, 3000)
    assert folds_of(session) == [old, new]
    backstage.sweep_in(stack, 4000)
    assert folds_of(session) == [new]


def test_a_snapshot_since_a_cursor_has_only_what_changed(session, stack):
    [a, *_] = session.change(*(written(name, b"1") for name in "abc"))
    cursor = now(session)
    assert work_of(stack, lambda: get(session, "workspace/files", since=cursor)) == (1, 0)
    session.change(written("a", b"2"), deleted("b"))
    session.send("See", [a["attachment_id"]])
    delta = ok(get(session, "workspace/files", since=cursor))
    assert [row[0] for row in delta["files"]] == ["a", f"attachments/{a['attachment_id']}/v2/a"]
    assert (delta["since"], delta["removed"], len(delta["entries"])) == (cursor, ["b"], 1)
    ok(session.purge(a["attachment_id"]), 204)
    whole = ok(get(session, "workspace/files", since=cursor))
    assert (whole["since"], [row[0] for row in whole["files"]]) == (None, ["c"])
