import time

import jwt
import pytest

from tests.support import backstage
from tests.support.tenants import APP_ORIGIN, MIB, HttpSession, eventually, ok, refusal


def test_a_new_session_is_open_and_empty(tenant):
    made = ok(tenant.http.post("/api/sessions"), 201)
    assert (made["state"], made["files"], made["bytes"], made["last_sequence"]) == ("open", 0, 0, 0)
    assert ok(tenant.http.get(f"/api/sessions/{made['session_id']}")) == made


def test_an_id_is_taken_once_in_each_tenant(tenant, stranger):
    ours, theirs = tenant.session(session_id="shared"), stranger.session(session_id="shared")
    ours.add("a.txt", b"ours")
    assert theirs.listing()["attachments"] == {}
    assert refusal(tenant.http.post("/api/sessions", json={"session_id": "shared"})) == (
        409,
        "session_exists",
    )


@pytest.mark.parametrize("session_id", ["", "a b", "a.b", "ü", "a\n", "x" * 129, "a#b"])
def test_a_malformed_id_is_refused(tenant, session_id):
    assert refusal(tenant.http.post("/api/sessions", json={"session_id": session_id})) == (
        400,
        "invalid_session_id",
    )


def test_a_malformed_id_in_a_path_is_refused_and_logged(tenant, stack):
    assert refusal(tenant.http.get("/api/uploads/odd.id%0A")) == (400, "invalid_session_id")
    [line] = [line for line in (stack.data_dir / "service.log").read_text().splitlines() if "odd.id" in line]
    assert '"security":true' in line
    assert '"request_id"' in line


def test_a_repeated_create_makes_one_session(tenant):
    key = {"Idempotency-Key": "k"}
    first = ok(tenant.http.post("/api/sessions", json={}, headers=key), 201)
    assert ok(tenant.http.post("/api/sessions", json={}, headers=key), 201) == first
    other = tenant.http.post("/api/sessions", json={"limits": {"file_bytes": 1}}, headers=key)
    assert refusal(other) == (409, "idempotency_mismatch")


def test_sessions_are_listed_in_pages(tenant, stranger):
    ids = sorted(tenant.session().id for _ in range(5))
    stranger.session()
    seen, params = [], {"limit": 2}
    while True:
        page = ok(tenant.http.get("/api/sessions", params=params))
        seen += [each["session_id"] for each in page["sessions"]]
        if not page["next_page"]:
            break
        params["page"] = page["next_page"]
    assert seen == ids
    one = ok(tenant.http.get("/api/sessions", headers=tenant.headers(session=ids[2])))
    assert [each["session_id"] for each in one["sessions"]] == [ids[2]]


def test_a_session_cannot_raise_a_limit(tenant):
    response = tenant.http.post("/api/sessions", json={"limits": {"session_files": 10**9}})
    assert refusal(response) == (400, "limit_exceeded")
    assert "session_files" in response.text


def test_a_closed_session_takes_nothing_new_and_can_be_read_and_purged(session):
    kept, purged = session.add("a.txt", b"kept"), session.add("b.txt", b"purged")
    pending = session.begin("late.txt", b"late")
    closed = ok(session.http.post(f"{session.path}/close"))
    assert (closed["state"], closed["pending_uploads"], closed["pending_bytes"]) == ("closed", 0, 0)
    assert refusal(session.send_form("c.txt", b"new")) == (409, "session_closed")
    session.put_all(pending, b"late")
    assert session.complete(pending)[0]["error"]["code"] == "session_closed"
    eventually(lambda: session.events("events")[-1]["type"] == "archive")
    ok(session.purge(purged), 204)
    assert session.read(kept) == b"kept"
    ok(session.http.post(f"{session.path}/close"))
    assert [each["state"] for each in session.events("events") if each["type"] == "session"] == ["closed"]


def test_a_deleted_session_is_gone_and_its_id_stays_taken(session, stack):
    session.add("secret-name.txt", b"data")
    session.begin("big.bin", bytes(9 * MIB))
    assert session.http.get(f"{session.path}/download").status_code == 200
    ok(session.http.delete(session.path), 202)
    assert refusal(session.http.get(session.path)) == (404, "session_not_found")
    assert refusal(session.http.post("/api/sessions", json={"session_id": session.id})) == (
        409,
        "session_exists",
    )
    stack.wait_idle()
    assert ok(session.http.get("/api/sessions"))["sessions"] == []
    assert backstage.objects(session) + backstage.objects(session, "archives") == []
    assert backstage.unfinished_multiparts(session) == []
    assert not any("secret-name" in item for item in backstage.items(session))


@pytest.mark.moto_only
def test_an_upload_that_lands_after_deletion_is_removed(session, stack):
    upload = session.begin("late.txt", b"late")
    ok(session.http.delete(session.path), 202)
    stack.wait_idle()
    session.put_all(upload, b"late")
    assert len(backstage.objects(session)) == 1
    stack.deliver_queues()
    assert backstage.objects(session) == []


def test_a_minted_token_is_never_wider_than_the_callers(tenant, session):
    caller = tenant.headers(session=session.id, ttl=100)
    minted = ok(
        tenant.http.post("/api/tokens", json={"scope": "read upload", "ttl_seconds": 9999}, headers=caller)
    )
    claims = jwt.decode(minted["token"], tenant.stack.secret, ["HS256"], audience="holdall")
    assert (claims["session"], claims["scope"], claims["tenant"]) == (session.id, "read upload", tenant.name)
    assert claims["exp"] == minted["expires_at"] <= time.time() + 100
    elsewhere = tenant.http.post("/api/tokens", json={"session_id": tenant.session().id}, headers=caller)
    assert refusal(elsewhere) == (404, "session_not_found")


def test_config_names_the_socket_and_the_limits(tenant, stack):
    config = ok(tenant.http.get("/api/config", headers=tenant.headers("read")))
    assert (config["ws_url"], config["limits"]["file_bytes"]) == (stack.ws_url, 5 * 1024 * MIB)


def test_every_error_has_one_shape(tenant):
    assert refusal(tenant.http.get("/api/nowhere")) == (404, "not_found")
    assert refusal(tenant.http.put("/api/sessions")) == (405, "method_not_allowed")
    assert refusal(tenant.http.post("/api/sessions", json={"colour": 1})) == (422, "invalid_parameters")
    for body in (b"{", b'{"session_id": "\\ud800"}', b"[" * 100_000, b"\xff"):
        response = tenant.http.post(
            "/api/sessions", content=body, headers={"Content-Type": "application/json"}
        )
        assert refusal(response)[0] in (400, 422)


def test_the_reference_lists_the_routes(tenant):
    assert "openapi.json" in tenant.bare.get("/docs").text
    assert "/api/sessions/{session_id}/artifact-events" in ok(tenant.bare.get("/openapi.json"))["paths"]


def test_an_allowed_page_needs_no_token_for_a_preflight_and_can_read_errors(tenant):
    path = HttpSession(tenant, "any").path + "/events"
    asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
    preflight = tenant.bare.options(path, headers={"Origin": APP_ORIGIN, **asking})
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Origin"]) == (200, APP_ORIGIN)
    refused = tenant.bare.get(path, headers={"Origin": APP_ORIGIN})
    assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (401, APP_ORIGIN)
    elsewhere = tenant.bare.options(path, headers={"Origin": "https://elsewhere.example", **asking})
    assert "Access-Control-Allow-Origin" not in elsewhere.headers


def test_the_log_holds_no_token_or_signed_url(session, stack):
    session.read(session.upload("a.txt", b"data")["attachment_id"])
    with session.socket() as socket:
        socket.recv(10)
    log = (stack.data_dir / "service.log").read_text()
    assert session.id in log
    assert "eyJ" not in log
    assert "X-Amz-Signature" not in log


def test_json_that_is_sent_as_a_form_is_told_its_missing_header(tenant):
    response = tenant.http.post(
        "/api/tokens", content=b"{}", headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert (response.status_code, "Content-Type: application/json" in response.text) == (422, True)
