"""Usage, erasing a session or a tenant, rotating the secret, and the audit lines."""

import json

import pytest

from holdall_infra.local.stack import BUCKET
from tests.support import backstage
from tests.support.pictures import plain
from tests.support.samples import noise
from tests.support.tenants import MIB, next_frame, ok, refusal
from tests.support.zips import download


def usage(tenant, **options):
    return ok(tenant.http.get("/api/usage", **options))


def erasure(session):
    return ok(session.http.get(f"{session.path}/erasure"))["state"]


def everything_stored(stack):
    s3 = stack.client("s3")
    keys = [
        each["Key"]
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET)
        for each in page.get("Contents", [])
    ]
    keys += [each["Key"] for each in s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])]
    return "\n".join([*keys, *backstage.every_item()])


def test_usage_adds_up_the_sessions_and_is_exact_under_retries(tenant, stranger, adjust):
    stranger.session().add("theirs", b"theirs")
    first, second = tenant.session(), tenant.session()
    for _ in range(2):
        ok(first.send_form("a", b"12345", headers={"Idempotency-Key": "once"}))
        second.write("b", b"123")
    second.write("b", b"1234")
    second.begin("c", b"12")
    expected = {
        "sessions": 2,
        "files": 2,
        "versions": 3,
        "bytes": 12,
        "pending_bytes": 2,
        "erasing_sessions": 0,
    }
    assert usage(tenant) == expected | {"next_page": None}
    assert usage(tenant, headers=tenant.headers(session=first.id))["bytes"] == 5
    adjust(sessions_per_usage_page=1)
    page = usage(tenant)
    assert page["bytes"] + usage(tenant, params={"page": page["next_page"]})["bytes"] == 12


@pytest.mark.slow
@pytest.mark.parametrize("whole_tenant", [False, True])
def test_erasure_leaves_nothing_even_after_late_writers(tenant, stranger, stack, whole_tenant, adjust):
    adjust(sessions_deleted_in_request=0)
    bystander, session = stranger.session(), tenant.session(idle_seconds=99_999)
    theirs = bystander.add("same.bin", noise(5 * MIB)[: 4 * MIB])
    large = session.upload("same.bin", noise(5 * MIB))["attachment_id"]
    session.write("a.txt", b"one")
    session.write("a.txt", b"two")
    session.send("hello", [session.add("a.jpg", plain(30, 30, kind="JPEG"))])
    ok(session.http.post(f"{session.path}/projection", json={"vision": True}))
    ok(session.get(large, redirect=False))
    download(session)
    late, in_parts = session.begin("late.txt", b"late"), session.begin("parts.bin", noise(9 * MIB))
    session.put(in_parts["parts"][0], noise(9 * MIB))
    sid = backstage.sid_of(session)
    assert all(
        backstage.objects(session, area) for area in ("objects", "bundles", "archives", "prepared", "tmp")
    )
    assert erasure(session) == "kept"

    with session.socket() as socket:
        next_frame(socket)
        ok(tenant.http.delete("/api/tenant" if whole_tenant else session.path), 202)
        stack.wait_idle()
    assert (erasure(session), usage(tenant)["sessions"], usage(tenant)["erasing_sessions"]) == (
        "emptied",
        0,
        1,
    )
    with stack.paused("queues"):
        session.put_all(late, b"late")
        backstage.sweep_in(stack, backstage.HOUR)
    assert (erasure(session), usage(tenant)["erasing_sessions"]) == ("erased", 0)
    stored = everything_stored(stack)
    assert [each for each in (sid, session.id, tenant.name) if each in stored] == []
    heard = [
        each["detail-type"] for each in list(stack.triggers.bus) if each["detail"]["session_id"] == session.id
    ]
    assert heard[-2:] == ["session_deleted", "session_erased"]
    assert refusal(tenant.http.post("/api/sessions", json={"session_id": session.id})) == (
        409,
        "session_exists",
    )
    assert len(bystander.read(theirs)) == 4 * MIB


def test_a_tenant_is_gone_at_once_and_may_start_again(tenant):
    sessions = [tenant.session() for _ in range(3)]
    assert (
        refusal(tenant.http.delete("/api/tenant", headers=tenant.headers(session=sessions[0].id)))[0] == 403
    )
    assert ok(tenant.http.delete("/api/tenant"), 202)["sessions"] == 0
    assert {each.http.get(each.path).status_code for each in sessions} == {404}
    assert tenant.session().info()["state"] == "open"


def test_a_token_outlives_one_rotation_of_the_secret_and_not_two(stack, tenant, adjust):
    adjust(secret_recheck_seconds=0)

    def status(headers):
        return tenant.bare.get("/api/config", headers=headers).status_code

    old = tenant.headers()
    assert status(old) == 200
    stack.rotate_secret()
    assert (status(tenant.headers()), status(old)) == (200, 200)
    stack.rotate_secret()
    assert (status(tenant.headers()), status(old)) == (200, 401)


def test_tokens_purges_deletions_and_refusals_leave_audit_lines(stack, tenant):
    session = tenant.session()
    ok(tenant.http.post("/api/tokens", json={"session_id": session.id}))
    session.purge(session.add("private-name.txt", b"a"))
    tenant.http.delete(session.path, headers=tenant.headers("read"))
    tenant.http.delete("/api/tenant")
    log = (stack.data_dir / "service.log").read_text()
    lines = [json.loads(line) for line in log.splitlines() if tenant.name in line]
    assert [line["audit"] for line in lines if line.get("audit")] == [
        "token",
        "purge",
        "refusal",
        "delete_tenant",
        "delete",
    ]
    assert "private-name" not in log
