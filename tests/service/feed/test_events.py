import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from holdall_service.items import keys
from holdall_service.tunables import Tunables
from tests.support import backstage
from tests.support.samples import PNG
from tests.support.tenants import eventually, ok, refusal, sha256


def names(events):
    return [event["file_name"] for event in events]


@contextmanager
def watching_polls(session):
    """Gives a function that returns once a waiting poll has read the session that many more times."""
    head, reads = keys.head(session.tenant.name, session.id).pk, []

    def note(model, params, **_):
        if model.name == "GetItem" and head in str(params):
            reads.append(model.name)

    def wait_for_reads(count):
        reads.clear()
        eventually(lambda: len(reads) >= count)

    with backstage.on_aws_calls(note, when="before-parameter-build"):
        yield wait_for_reads


def test_an_upload_is_an_event(session):
    attachment_id = session.add("notes.md", b"# Notes")
    page = session.poll()
    [event] = page.pop("events")
    assert page == {"next_cursor": 1, "has_more": False, "timed_out": False}
    assert event.pop("event_id")
    assert abs(event.pop("created_at") - time.time()) < 60
    assert event == {
        "type": "artifact",
        "sequence": 1,
        "change_type": "created",
        "node_id": None,
        "attachment_id": attachment_id,
        "version": 1,
        "file_name": "notes.md",
        "relative_path": f"attachments/{attachment_id}/notes.md",
        "workspace_path": f"code_workspace/attachments/{attachment_id}/notes.md",
        "mime_type": "text/markdown",
        "size": 7,
        "sha256": sha256(b"# Notes"),
        "data_uri": None,
        "purged": False,
        "pruned": False,
        "executable": False,
        "extra": {"source": "user_upload", "origin": "web_upload", "session_id": session.id},
    }


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"include_mime": "IMAGE/"}, ["a.PNG"]),
        ({"include_mime": "image/png, text/csv"}, ["a.PNG", "c.csv"]),
        ({"include_ext": ".png,TXT"}, ["a.PNG", "b.txt"]),
        ({"max_size": 3}, ["b.txt", "c.csv"]),
        ({"include_mime": "text", "max_size": 2}, ["b.txt"]),
        ({"include_ext": "pdf"}, []),
        ({"include_ext": ""}, ["a.PNG", "b.txt", "c.csv"]),
    ],
)
def test_the_cursor_passes_over_what_a_filter_leaves_out(session, params, expected):
    for name, data in {"a.PNG": PNG, "b.txt": b"b", "c.csv": b"c,d"}.items():
        session.add(name, data)
    page = session.poll(**params)
    assert names(page["events"]) == expected
    assert (page["next_cursor"], page["has_more"], page["timed_out"]) == (3, False, not expected)


@pytest.mark.slow
def test_a_limit_pages_through_large_commits(session):
    wanted = [f"{n}.txt" for n in range(230)]
    session.add_many(wanted)
    page = session.poll(after=70)
    assert (names(page["events"]), page["next_cursor"], page["has_more"]) == (wanted[70:95], 95, True)
    assert names(session.events()) == wanted


def test_a_waiting_poll_returns_the_first_match(session):
    with ThreadPoolExecutor() as pool, watching_polls(session) as wait_for_reads:
        waiting = pool.submit(session.poll, wait_seconds=20, include_ext="png")
        session.add("a.txt", b"a")
        wait_for_reads(4)
        assert not waiting.done()
        session.add("b.png", PNG)
        assert names(waiting.result()["events"]) == ["b.png"]


def test_a_long_wait_goes_on_through_a_redirect_and_gets_a_later_event(session, adjust):
    adjust(longest_wait_seconds=0.2)
    cut = session.http.get(f"{session.path}/artifact-events?wait_seconds=60", follow_redirects=False)
    assert (cut.status_code, cut.next_request.url.params["wait_seconds"]) == (307, "59.8")
    session.add("late.txt", b"late")
    assert names(ok(session.http.send(cut.next_request))["events"]) == ["late.txt"]


def test_a_wait_that_is_redirected_lasts_its_whole_time(session, adjust):
    adjust(longest_wait_seconds=0.25)
    session.add("a.txt", b"a")
    started = time.monotonic()
    empty = session.http.get(f"{session.path}/events?wait_seconds=0.6&include_ext=png")
    assert time.monotonic() - started >= 0.6
    assert ok(empty) == {"events": [], "next_cursor": 1, "has_more": False, "timed_out": True}
    assert [each.status_code for each in empty.history] == [307, 307]


def test_by_default_a_wait_is_redirected_before_the_gateway_ends_it_at_thirty_seconds():
    assert 20 <= Tunables().longest_wait_seconds < 30


@pytest.mark.slow
def test_a_poll_waits_sixty_seconds_across_the_gateways_cut(session):
    session.add("a.txt", b"a")
    started = time.monotonic()
    empty = session.http.get(f"{session.path}/events?wait_seconds=60&include_ext=png")
    assert time.monotonic() - started >= 60
    assert (ok(empty)["timed_out"], [each.status_code for each in empty.history]) == (True, [307, 307])


@pytest.mark.slow
def test_an_idle_poll_reads_three_times_a_second_at_most(session, stack, adjust):
    adjust(poll_pause_seconds=Tunables().poll_pause_seconds)
    with backstage.counted_calls(stack) as calls:
        session.poll(wait_seconds=2)
    assert set(calls) == {"GetItem"}
    assert calls["GetItem"] <= 1 + 3 * 2


def test_a_poll_ends_when_its_session_is_deleted(session):
    with ThreadPoolExecutor() as pool, watching_polls(session) as wait_for_reads:
        waiting = pool.submit(session.http.get, f"{session.path}/events")
        wait_for_reads(2)
        session.http.delete(session.path)
        assert refusal(waiting.result()) == (404, "session_not_found")


def test_a_cursor_past_the_log_is_refused(session):
    assert refusal(session.http.get(f"{session.path}/artifact-events?after=1")) == (409, "cursor_ahead")


@pytest.mark.parametrize(
    "query", ["after=-1", "wait_seconds=61", "wait_seconds=nan", "max_size=0", "limit=0", "limit=101"]
)
def test_a_parameter_out_of_range_is_refused(session, query):
    assert refusal(session.http.get(f"{session.path}/artifact-events?{query}")) == (422, "invalid_parameters")


def test_only_the_full_log_has_the_other_types(session, stack):
    session.add("a.txt", b"a")
    session.http.post(f"{session.path}/close")
    stack.wait_idle()
    assert [each["type"] for each in session.events("events")] == ["artifact", "session", "archive"]
    page = session.poll()
    assert (len(page["events"]), page["next_cursor"]) == (1, 3)


def test_a_reader_that_sees_part_of_a_transaction_skips_nothing(session, stack):
    for n in range(3):
        session.add(f"{n}.txt", b"%d" % n)
    hidden = []

    def hide_the_second_once(model, parsed, **_):
        if model.name == "Query" and not hidden:
            hidden.append(parsed["Items"].pop(1))

    with backstage.quiet(stack), backstage.on_aws_calls(hide_the_second_once, when="after-call"):
        assert [event["sequence"] for event in session.poll()["events"]] == [1, 2, 3]
    assert hidden
