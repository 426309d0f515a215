"""Purges and erasures that are repeated, raced or made to fail."""

import math
import time
from contextlib import contextmanager, nullcontext
from itertools import count
from unittest.mock import patch

import pytest

from holdall_service.aws.tables import Conflict
from holdall_service.handlers import runtime
from holdall_service.items import keys
from holdall_service.items.head import Head
from holdall_service.items.job import Job
from holdall_service.operations.store.catalog import items_of
from tests.support import backstage
from tests.support.backstage import HOUR
from tests.support.samples import noise
from tests.support.tenants import ok, refusal
from tests.support.zips import MANIFEST, download

ONCE = {"Idempotency-Key": "once"}
SECRET, KEPT = noise(100, 1), noise(100, 2)


@contextmanager
def commit_taken_for_a_conflict(is_the_one, *, meanwhile):
    """The commit succeeds but its response is lost, and the repeated call finds that the head has moved."""
    tables, struck = runtime.service().tables, []
    write = tables.write

    def write_and_lose_response(puts, **options):
        write(puts, **options)
        if not struck and any(isinstance(item, Head) and is_the_one(item) for item in puts):
            struck.append(True)
            meanwhile()
            raise Conflict

    with patch.object(tables, "write", write_and_lose_response):
        yield
    assert struck


def failing(operation, session):
    """That S3 operation fails on the session's closing archives."""
    prefix = keys.in_bucket(keys.CLOSED, backstage.sid_of(session))

    def fail(model, params, **_):
        if model.name == operation and prefix in str(params):
            raise OSError("the link is down")

    return backstage.on_aws_calls(fail, when="before-parameter-build", clients=["bucket"])


def close(session):
    ok(session.http.post(f"{session.path}/close"))
    session.tenant.stack.wait_idle()


def uploads_in_archive(session):
    return [data for path, data in download(session).items() if path != MANIFEST]


def failures_reported(session):
    return [each for each in session.tenant.stack.triggers.failures if each.get("session_id") == session.id]


def jobs_of(sid):
    return items_of(runtime.service(), sid, keys.JOB, Job)


def invoke_again(stack, job):
    stack.functions.start("WorkerFunction", {"job": job.key}).result()
    stack.wait_idle()


def stopped_clock(stack):
    now = time.time()
    return stack.adjusted(now=lambda: now)


def test_a_repeated_purge_spares_what_was_pushed_since(session):
    file_id = session.write("a.txt", b"old")
    ok(session.purge(file_id, headers=ONCE), 204)
    ok(session.purge(file_id, headers=ONCE), 204)
    session.write("a.txt", b"new")
    ok(session.purge(file_id, headers=ONCE), 204)
    assert session.read(file_id) == b"new"
    ok(session.purge(file_id, headers={"Idempotency-Key": "another"}), 204)
    assert session.get(file_id).status_code == 404


def test_one_key_cannot_purge_two_files(session):
    first, second = session.add("a.txt", b"a"), session.add("b.txt", b"b")
    ok(session.purge(first, headers=ONCE), 204)
    assert refusal(session.purge(second, headers=ONCE)) == (409, "idempotency_mismatch")
    assert session.read(second) == b"b"


def test_a_purge_whose_commit_is_retried_spares_what_was_pushed_since(session, stack):
    file_id = session.write("a.txt", SECRET)
    with commit_taken_for_a_conflict(
        lambda head: head.session_id == session.id and head.purged_at,
        meanwhile=lambda: session.write("a.txt", b"new"),
    ):
        ok(session.purge(file_id), 204)
    backstage.sweep_in(stack, HOUR)
    assert session.read(file_id) == b"new"
    assert SECRET not in backstage.stored_bytes(session, "bundles")


@pytest.mark.slow
@pytest.mark.parametrize("inline", [0, 200])
def test_a_repeated_tenant_erasure_spares_later_sessions(tenant, stranger, stack, adjust, inline):
    adjust(sessions_deleted_in_request=inline)

    def erase(owner, headers):
        ok(owner.http.delete("/api/tenant", headers=headers), 202)
        stack.wait_idle()

    def statuses(*sessions):
        return [each.http.get(each.path).status_code for each in sessions]

    earlier = tenant.session()
    erase(tenant, ONCE)
    later, theirs = tenant.session(), stranger.session()
    erase(tenant, ONCE)
    erase(stranger, ONCE)
    assert statuses(earlier, later, theirs) == [404, 200, 404]
    erase(tenant, {"Idempotency-Key": "another"})
    assert statuses(later) == [404]
    backstage.sweep_in(stack, HOUR)
    assert not any(tenant.name in item for item in backstage.every_item())


@pytest.mark.slow
@pytest.mark.parametrize("inline", [0, 1])
def test_a_session_deleted_while_its_tenant_is_erased_saves_no_other(tenant, stack, adjust, inline):
    adjust(sessions_deleted_in_request=inline, sessions_deleted_per_batch=1)
    # In a crowded session, a commit reads the head again before its first try.
    adjust(crowded_seconds=math.inf)
    first, *_ = [tenant.session(session_id=name) for name in "abc"]
    answers = []

    def delete_once_read(model, parsed, **_):
        if model.name == "BatchGetItem" and keys.head(tenant.name, "a").pk in str(parsed) and not answers:
            answers.append(None)
            answers.append(first.http.delete(first.path).status_code)

    def racing(is_on):
        hook = backstage.on_aws_calls(delete_once_read, when="after-call", clients=["tables"])
        return hook if is_on else nullcontext()

    with stack.paused("async"), racing(inline):
        ok(tenant.http.delete("/api/tenant"), 202)
        [job] = (each for each in backstage.every_item() if tenant.name in each and "job#tenant" in each)
        with racing(not inline):
            stack.functions.start("WorkerFunction", {"job": ["catalog", *job.split()[:2]]}).result()
    stack.wait_idle()
    assert (answers[-1], ok(tenant.http.get("/api/usage"))["sessions"]) == (202, 0)


def test_a_scrub_invoked_twice_still_waits_for_a_late_prepared_image(session, stack):
    sid = backstage.sid_of(session)
    with stopped_clock(stack):
        ok(session.purge(session.add("a.png", SECRET)), 204)
        [scrub] = jobs_of(sid)
        invoke_again(stack, scrub)
        runtime.service().bucket.create(keys.in_bucket(keys.PREPARED, sid, "late"), SECRET)
    backstage.sweep_in(stack, 120)
    assert (backstage.objects(session, "prepared"), jobs_of(sid)) == ([], [])


def test_an_erasure_invoked_twice_waits_for_its_last_round(session, stack):
    sid = backstage.sid_of(session)
    ok(session.http.delete(session.path), 202)
    stack.wait_idle()
    [waiting] = jobs_of(sid)
    invoke_again(stack, waiting)
    assert jobs_of(sid) == [waiting]


def test_repeated_invocations_do_not_use_up_a_failing_jobs_attempts(session, stack):
    session.add("a.txt", b"a")
    with stopped_clock(stack), failing("UploadPart", session):
        close(session)
        [build] = jobs_of(backstage.sid_of(session))
        for _ in range(5):
            invoke_again(stack, build)
    backstage.sweep_in(stack, 60)
    assert session.events("events")[-1]["state"] == "ready"


@pytest.mark.parametrize("operation", ["UploadPart", "DeleteObjects"])
@pytest.mark.slow
def test_a_purge_reaches_a_cleaned_sessions_zip_however_long_that_takes(tenant, stack, operation):
    session, hours = tenant.session(clean_on_close=True), count(2, 2)
    secret = session.add("secret.bin", SECRET)
    session.add("kept.bin", KEPT)
    close(session)
    with failing(operation, session):
        ok(session.purge(secret), 204)
        stack.wait_idle()
        for _ in range(12):
            backstage.sweep_in(stack, next(hours) * HOUR)
            assert KEPT in backstage.stored_bytes(session, "closed")
    assert failures_reported(session)
    for _ in range(3):
        backstage.sweep_in(stack, next(hours) * HOUR)
    assert SECRET not in backstage.stored_bytes(session, "closed")
    assert (uploads_in_archive(session), jobs_of(backstage.sid_of(session))) == ([KEPT], [])


def test_a_purge_just_after_the_only_copy_is_published_loses_no_other_upload(tenant, stack):
    session = tenant.session(clean_on_close=True)
    first, second = session.add("first.bin", SECRET), session.add("second.bin", SECRET)
    session.add("kept.bin", KEPT)
    close(session)
    [old_zip] = backstage.objects(session, "closed")
    # Held back, so that the next archive is not built before the retry.
    with stack.paused("async"):
        ok(session.purge(first), 204)
        [build] = (job for job in jobs_of(backstage.sid_of(session)) if job.kind == "archive")
        with commit_taken_for_a_conflict(
            lambda head: head.session_id == session.id and head.cleaned_archive != old_zip,
            meanwhile=lambda: ok(session.purge(second), 204),
        ):
            invoke_again(stack, build)
        only_copy = runtime.service().tables.get(Head, keys.head(tenant.name, session.id)).cleaned_archive
        assert only_copy in backstage.objects(session, "closed")
    stack.wait_idle()
    assert uploads_in_archive(session) == [KEPT]
    assert SECRET not in backstage.stored_bytes(session, "closed")
