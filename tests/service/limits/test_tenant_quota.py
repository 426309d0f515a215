"""A quota over all of a tenant's sessions."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdall_service.handlers import runtime
from holdall_service.items import keys
from holdall_service.operations.store import allowances
from tests.support import backstage
from tests.support.history import fork, post
from tests.support.patches import patch_of, staged, text
from tests.support.samples import noise
from tests.support.tenants import MIB, deleted, next_frame, ok, refusal, sha256, written


def set_quota(tenant, size):
    body = {"limits": {"tenant_bytes": size}}
    assert ok(tenant.http.patch("/api/tenant", json=body)) == ok(tenant.http.get("/api/tenant")) == body


def used(tenant):
    usage = ok(tenant.http.get("/api/usage"))
    return usage["bytes"] + usage["pending_bytes"]


def reserves(session, size):
    """Whether the session gets that much room. An upload that is only begun sends no bytes."""
    response = session.try_begin({"name": "a", "size": size})
    assert response.is_success or response.json()["limit"] == "tenant_bytes", response.text
    return response.is_success


def leased(tenant):
    return allowances.quota_of(runtime.service().tables, tenant.name).leased


def test_only_an_admin_of_the_whole_tenant_sets_it_and_it_is_that_tenants_alone(tenant, session, stranger):
    narrow = tenant.headers(session=session.id)
    assert refusal(tenant.bare.patch("/api/tenant", json={}, headers=narrow)) == (403, "forbidden")
    for body in ({"limits": {"tenant_bytes": 0}}, {"limits": {"file_bytes": 1}}, {"tenant_bytes": 1}):
        assert refusal(tenant.http.patch("/api/tenant", json=body)) == (422, "invalid_parameters")
    set_quota(tenant, 5)
    assert ok(tenant.http.patch("/api/tenant", json={}))["limits"] == {"tenant_bytes": 5}
    assert (reserves(session, 6), reserves(stranger.session(), 6)) == (False, True)


def test_it_counts_what_was_there_before_and_can_be_lowered_raised_and_lifted(tenant):
    old = tenant.session()
    old.add("a", noise(600))
    set_quota(tenant, 1000)
    new = tenant.session()
    assert [reserves(new, size) for size in (401, 300)] == [False, True]
    set_quota(tenant, 10)
    assert (reserves(old, 1), reserves(new, 1), len(old.listing()["attachments"])) == (False, False, 1)
    set_quota(tenant, 1000)
    assert [reserves(old, size) for size in (100, 1)] == [True, False]
    set_quota(tenant, None)
    assert reserves(new, 1000 * MIB)


def test_an_almost_empty_tenant_has_all_of_its_room_whatever_others_have_leased(tenant):
    set_quota(tenant, 1000 * MIB)
    for _ in range(8):
        assert reserves(tenant.session(), 1)
    assert leased(tenant) > 100 * MIB
    last = tenant.session()
    assert [reserves(last, size) for size in (1, 1000 * MIB - 9, 1)] == [True, True, False]


def test_commits_within_an_allowance_touch_nothing_that_sessions_share(tenant, stack):
    set_quota(tenant, 1000 * MIB)
    session, seen = tenant.session(), []
    session.write("a", b"first")
    with backstage.quiet(stack), backstage.on_aws_calls(lambda params, **_: seen.append(str(params["body"]))):
        session.write("a", noise(5000))
        session.send("hello")
    shared = keys.quota(tenant.name).pk, keys.spares(tenant.name).pk
    assert seen
    assert [each for each in seen if any(pk in each for pk in shared)] == []


@pytest.mark.parametrize("way", ["cancel", "purge", "prune", "delete"])
def test_what_one_session_frees_another_can_use_at_once(tenant, way):
    set_quota(tenant, 1000)
    first, second = tenant.session(), tenant.session()
    held = first.begin("a", noise(1000))["upload_id"] if way == "cancel" else first.write("a", noise(1000))
    assert not reserves(second, 1)
    if way == "prune":
        first.change(deleted("a"))
        ok(post(first, "prune", keep_versions=1))
    else:
        route = {"cancel": f"/uploads/{held}", "purge": f"/artifacts/{held}", "delete": ""}[way]
        assert first.http.delete(first.path + route).is_success
    assert [reserves(second, size) for size in (1000, 1)] == [True, False]


def test_a_fork_counts_in_full(tenant, session):
    session.write("a", noise(400))
    set_quota(tenant, 1000)
    child = fork(session)
    assert post(session, "forks").json()["limit"] == "tenant_bytes"
    assert [reserves(child, size) for size in (200, 1)] == [True, False]


def test_a_patch_that_holds_more_than_it_sent_is_refused(tenant, session):
    data = text(2 * MIB)
    set_quota(tenant, len(patch_of(data)) + 1000)
    upload = staged(session, data, patch_of(data))
    assert (upload["state"], "tenant_bytes" in upload["error"]["detail"], used(tenant)) == ("failed", True, 0)


def test_idle_sessions_give_back_their_spare_room_and_an_erased_tenant_leaves_no_name(tenant, stack):
    set_quota(tenant, 1000 * MIB)
    tenant.session().add("a", noise(10))
    backstage.sweep_in(stack, 700)
    assert leased(tenant) == 10
    ok(tenant.http.delete("/api/tenant"), 202)
    stack.wait_idle()
    backstage.sweep_in(stack, 2 * backstage.HOUR)
    assert (leased(tenant), [each for each in backstage.every_item() if tenant.name in each]) == (0, [])


def test_a_session_that_is_made_while_the_quota_is_set_is_held_to_it(tenant, monkeypatch):
    def set_meanwhile(*_):
        monkeypatch.undo()
        set_quota(tenant, 5)

    monkeypatch.setattr(allowances, "quota_of", set_meanwhile)
    assert not reserves(tenant.session(), 6)


def test_a_worker_counts_the_sessions_that_the_request_has_no_time_for(tenant, stack, adjust):
    for _ in range(2):
        tenant.session().add("a", noise(100))
    adjust(longest_wait_seconds=0, sessions_deleted_per_batch=1)
    assert refusal(tenant.http.patch("/api/tenant", json={"limits": {"tenant_bytes": 201}})) == (503, "busy")
    stack.wait_idle()
    set_quota(tenant, 201)
    assert [reserves(tenant.session(), size) for size in (2, 1)] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_parallel_writers_fill_it_exactly(tenant, stack, seed):
    set_quota(tenant, 20_000)
    sessions = [tenant.session() for _ in range(6)]

    def work(number):
        chance, session, held = random.Random(f"{seed} {number}"), sessions[number % 6], 0
        for step in range(12):
            data = chance.randbytes(chance.randrange(1, 900))
            response = session.try_change(written(f"{number}-{step}", data))
            assert response.is_success or response.json()["limit"] == "tenant_bytes", response.text
            if response.is_success and chance.random() < 0.2:
                ok(session.purge(response.json()["changes"][0]["attachment_id"]), 204)
            elif response.is_success:
                held += len(data)
        return held

    with ThreadPoolExecutor(8) as threads:
        held = sum(threads.map(work, range(8)))
    stack.wait_idle()
    assert 19_000 < held == used(tenant) <= 20_000
    assert [reserves(sessions[0], size) for size in (20_001 - held, 20_000 - held)] == [False, True]


def test_equal_files_count_in_full_so_it_bounds_zips(tenant, session):
    set_quota(tenant, 3000)
    session.change(written("a", noise(1000)), written("b", noise(1000)))
    assert not reserves(tenant.session(), 1001)
    response = session.try_change(written("c", noise(1000)), written("d", noise(1000)))
    assert response.json()["limit"] == "tenant_bytes"


def test_uploads_that_only_a_closing_archive_holds_still_count(tenant, stack):
    set_quota(tenant, 10_000)
    session = tenant.session(clean_on_close=True)
    session.add("a", noise(6000))
    ok(post(session, "close"))
    stack.wait_idle()
    assert (used(tenant), reserves(tenant.session(), 6000)) == (0, False)


def test_a_tenant_over_its_quota_cannot_refill_what_it_frees(tenant):
    session = tenant.session()
    held = session.add("a", noise(1000))
    set_quota(tenant, 10)
    ok(session.purge(held), 204)
    assert not session.try_begin({"name": "a", "size": 1000}).is_success


@pytest.mark.slow
def test_a_fork_that_cannot_fit_copies_nothing(tenant, stack):
    session = tenant.session()
    session.upload("a", noise(2 * MIB))
    set_quota(tenant, 3 * MIB)
    with backstage.counted_calls(stack) as calls:
        assert post(session, "forks").json()["limit"] == "tenant_bytes"
    assert not {"CopyObject", "PutObject", "UploadPartCopy"} & calls.keys()


def test_every_function_that_stores_bytes_may_collect_what_others_have_leased(tenant, stack):
    data = text(MIB + 2)
    set_quota(tenant, 2 * MIB)
    tenant.session().add("a", b"1")
    late = tenant.session()
    patch = {"purpose": "workspace", "sha256": sha256(data), "patch": {"size": len(patch_of(data))}}
    upload = late.begin("large", data, **patch)
    assert reserves(tenant.session(), MIB - 10_000)
    late.put_all(upload, patch_of(data))
    stack.deliver_queues()
    assert late.status(upload)["state"] == "staged"
    with tenant.session().socket(token=tenant.token()) as socket:
        socket.send(json.dumps({"type": "human_input", "data": {"input": "x" * (2 * MIB - used(tenant))}}))
        kinds = {next_frame(socket)["type"] for _ in range(3)}
        assert kinds == {"connection", "input_received", "message_created"}
