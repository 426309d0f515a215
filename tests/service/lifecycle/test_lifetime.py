"""Closing, idling, cleaning and retention, and what EventBridge hears and asks."""

import json

import pytest

from tests.support import backstage
from tests.support.backstage import HOUR
from tests.support.samples import noise
from tests.support.tenants import MIB, ok, refusal
from tests.support.zips import MANIFEST, download


def close(session):
    ok(session.http.post(f"{session.path}/close"))
    session.tenant.stack.wait_idle()


def announced(session):
    session.tenant.stack.wait_idle()
    events = [each for each in list(session.tenant.stack.triggers.bus) if each["source"] == "holdall"]
    return [
        (each["detail-type"], each["detail"]) for each in events if each["detail"]["session_id"] == session.id
    ]


def ask(session, kind, **fields):
    detail = {"tenant": session.tenant.name, "session_id": session.id, **fields}
    entry = {"Source": "holdall.requests", "DetailType": kind, "Detail": json.dumps(detail)}
    session.tenant.stack.client("events").put_events(Entries=[entry])
    session.tenant.stack.wait_idle()


@pytest.mark.slow
def test_by_default_a_session_stays_and_its_closing_archive_with_it(session, stack):
    session.add("a.txt", b"a")
    backstage.sweep_in(stack, 999 * HOUR)
    assert session.info()["state"] == "open"
    close(session)
    backstage.sweep_in(stack, 999 * HOUR)
    assert (len(download(session)), session.info()["files"]) == (2, 1)
    assert [event["closing"] for event in session.events("events") if event["type"] == "archive"] == [True]
    assert (len(backstage.objects(session, "closed")), backstage.objects(session, "archives")) == (1, [])


def test_an_idle_session_closes_and_a_closed_one_expires(tenant, stack):
    session = tenant.session(idle_seconds=1000, retention_days=2)
    created_at = session.info()["created_at"]
    session.add("a.txt", b"a")
    active_at = session.events()[0]["created_at"]
    backstage.sweep_at(stack, (created_at + active_at) / 2 + 1000)
    assert session.info()["state"] == "open"
    backstage.sweep_at(stack, active_at + 1001)
    assert [event["type"] for event in session.events("events")] == ["artifact", "session", "archive"]
    backstage.sweep_in(stack, 47 * HOUR)
    assert session.info()["state"] == "closed"
    backstage.sweep_in(stack, 49 * HOUR)
    assert refusal(session.http.get(session.path)) == (404, "session_not_found")


def test_an_upload_under_way_keeps_a_session_open(tenant, stack):
    session = tenant.session(idle_seconds=1000)
    session.begin("a.txt", b"a")
    backstage.sweep_at(stack, session.info()["created_at"] + 1000.001)
    assert session.info()["state"] == "open"


def test_cleaning_removes_nothing_until_the_archive_is_complete(tenant, stack):
    session = tenant.session(clean_on_close=True)
    upload = session.add("a.bin", noise(100))
    session.write("out.txt", b"out")

    def break_parts(model, **_):
        if model.name == "UploadPart":
            raise OSError("the link is down")

    with backstage.on_aws_calls(break_parts):
        close(session)
        for minutes in range(1, 5):
            backstage.sweep_in(stack, 60 * minutes)
    assert (session.events("events")[-1]["state"], session.read(upload)) == ("failed", noise(100))
    found = download(session)
    stack.wait_idle()
    assert (backstage.objects(session), session.get(upload).status_code, session.info()["files"]) == (
        [],
        404,
        1,
    )
    assert download(session) == found
    assert found[f"attachments/{upload}/a.bin"] == noise(100)


@pytest.mark.slow
@pytest.mark.parametrize("clean", [False, True])
def test_a_purge_reaches_the_closing_archive_and_loses_nothing_else(tenant, stack, clean):
    session = tenant.session(clean_on_close=clean)
    secrets = [session.add("secret.bin", noise(100, 1)), session.write("secret.txt", noise(100, 2))]
    kept = {"large.bin": noise(17 * MIB), "a?.txt": b"text " * 100}
    for name, data in kept.items():
        session.upload(name, data)
    close(session)
    for each in secrets:
        ok(session.purge(each), 204)
    found = download(session)
    assert len(json.loads(found.pop(MANIFEST))) == 2
    assert sorted(found.values()) == sorted(kept.values())
    stack.wait_idle()
    stored = backstage.stored_bytes(session, "closed")
    assert not any(each in stored for each in (noise(100, 1), noise(100, 2), b"secret"))


def test_eventbridge_hears_of_every_event_by_id_alone(session):
    file_id = session.add("private-name.txt", b"a")
    close(session)
    heard = announced(session)
    assert [(kind, detail["after"], detail["next_cursor"]) for kind, detail in heard] == [
        ("artifact_created", 0, 1),
        ("session_closed", 1, 2),
        ("archive_ready", 2, 3),
    ]
    assert heard[0][1]["files"] == [{"attachment_id": file_id, "version": 1, "change_type": "created"}]
    assert [heard[2][1]["key"]] == backstage.objects(session, "closed")
    assert "private-name" not in str(heard)


def test_an_entry_that_eventbridge_drops_is_put_again(session):
    dropped = []

    def drop_once(**_):
        if not dropped:
            dropped.append(True)
            return backstage.OK, {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "InternalFailure"}]}
        return None

    with backstage.on_aws_calls(drop_once, clients=["bus"]):
        session.add("a.txt", b"a")
        assert len(announced(session)) == len(dropped) == 1


def test_the_owners_system_can_ask_for_an_archive_or_a_closing(session):
    session.add("a.txt", b"a")
    ask(session, "archive_requested", include_ext=["txt"])
    assert (announced(session)[-1][0], session.info()["state"]) == ("archive_ready", "open")
    ask(session, "close_requested", tenant="another")
    assert session.info()["state"] == "open"
    ask(session, "close_requested")
    assert [kind for kind, _ in announced(session)[-2:]] == ["session_closed", "archive_ready"]
