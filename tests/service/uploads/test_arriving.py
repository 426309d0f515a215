"""Large uploads that are verified while their parts arrive."""

import threading
from contextlib import contextmanager

import pytest

from holdall_service.handlers import runtime
from tests.support import backstage, patches
from tests.support.backstage import HOUR
from tests.support.samples import noise
from tests.support.tenants import MIB, eventually, ok, sha256

pytestmark = pytest.mark.slow

DATA = noise(17 * MIB)


def all_but_the_last_part(session, data=DATA, **declared):
    upload = session.begin("a.bin", data, **declared)
    for part in upload["parts"][:-1]:
        session.put(part, data)
    return upload


def leftovers(session):
    return backstage.objects(session, "parts") + backstage.unfinished_multiparts(session)


def impatient(stack):
    return stack.adjusted(stalled_parts_seconds=0)


@contextmanager
def part_reads(stack):
    """The number of each part that the service asks the bucket for. Its workers wait long for a part."""
    numbers = []

    def note(model, params, **_):
        if model.name == "GetObject" and params["Key"].startswith("parts/"):
            numbers.append(int(params["Key"].rpartition("/")[2]))

    with (
        backstage.quiet(stack),
        stack.adjusted(stalled_parts_seconds=60),
        backstage.on_aws_calls(note, when="before-parameter-build", clients=["bucket"]),
    ):
        yield numbers


def test_parts_are_read_once_and_before_the_last_arrives(session, stack):
    upload = all_but_the_last_part(session)
    with part_reads(stack) as read:
        for _ in range(2):
            [early] = session.complete(upload, still_sending=True)
        assert (early["state"], [part["number"] for part in early["parts"]]) == ("pending", [3])
        eventually(lambda: {1, 2} <= set(read))
        session.put_all(early, DATA)
        session.complete(upload)
        stack.wait_idle()
    assert (read.count(1), read.count(2)) == (1, 1)
    assert session.read(session.status(upload)["attachment"]["attachment_id"]) == DATA
    assert leftovers(session) == []


@pytest.mark.parametrize(("hashed", "state"), [(DATA, "ready"), (b"other", "failed")], ids=["same", "other"])
def test_a_hash_that_comes_after_the_worker_has_finished_is_still_checked(session, stack, hashed, state):
    upload = session.begin("a.bin", DATA)
    session.put_all(upload, DATA)
    with part_reads(stack) as read:
        session.complete(upload, still_sending=True)
        stack.wait_idle()
        assert session.complete(upload, sha256={upload["upload_id"]: sha256(hashed)})[0]["state"] == state
    assert (sorted(read), leftovers(session)) == ([1, 2, 3], [])
    assert len(backstage.objects(session)) == (state == "ready")


def test_a_patch_is_applied_as_it_arrives_and_never_joined(session, stack):
    patch = patches.patch_of(DATA)
    declared = {"purpose": "workspace", "sha256": sha256(DATA), "patch": {"size": len(patch)}}
    upload = session.begin("large", DATA, **declared)
    session.put(upload["parts"][0], patch)
    with part_reads(stack) as read:
        session.complete(upload, still_sending=True)
        eventually(lambda: 1 in read)
        session.put_all(session.status(upload), patch)
        stack.wait_idle()
    assert session.status(upload)["state"] == "staged"
    assert (backstage.objects(session), leftovers(session)) == ([], [])


def test_a_worker_stops_when_parts_stall_and_only_a_few_start_early(session, stack):
    upload = all_but_the_last_part(session)
    with part_reads(stack) as read, impatient(stack):
        for _ in range(5):
            session.complete(upload, still_sending=True)
            stack.wait_idle()
    assert (read.count(1), backstage.unfinished_multiparts(session)) == (3, [])
    session.put_all(session.status(upload), DATA)
    session.complete(upload)
    assert session.read(session.settled(upload)["upload_id"]) == DATA


def test_an_upload_completed_just_as_its_worker_gives_up_is_verified(session, stack):
    upload, once = all_but_the_last_part(session), threading.Lock()

    def complete_meanwhile(model, **_):
        if model.name == "AbortMultipartUpload" and once.acquire(blocking=False):
            session.put(upload["parts"][-1], DATA)
            session.complete(upload)

    with backstage.quiet(stack), impatient(stack), backstage.on_aws_calls(complete_meanwhile):
        session.complete(upload, still_sending=True)
        stack.wait_idle()
    assert session.status(upload)["state"] == "ready"


@pytest.mark.moto_only
@pytest.mark.parametrize(("later", "is_read"), [(0, True), (HOUR, False)], ids=["arriving", "stalled"])
def test_the_buckets_events_start_a_worker_only_while_parts_keep_arriving(session, stack, later, is_read):
    with part_reads(stack) as read, impatient(stack):
        all_but_the_last_part(session, bytes(33 * MIB))
        last_at = max(runtime.service().bucket.stored_times(f"parts/{backstage.sid_of(session)}/").values())
        with stack.adjusted(now=lambda: last_at + 1 + later):
            stack.deliver_queues()
            stack.wait_idle()
    assert (1 in read) == is_read


def test_a_part_cannot_be_replaced_or_have_another_length(session):
    [part, *_] = all_but_the_last_part(session)["parts"]
    assert session.put(part, bytes(len(DATA))).status_code == 412
    assert session.put(part | {"size": 6}, DATA).status_code == 403


@pytest.mark.parametrize("ending", ["ready", "cancelled", "purged"])
@pytest.mark.parametrize("remover", [pytest.param("event", marks=pytest.mark.moto_only), "sweeper"])
def test_a_late_part_is_removed_and_changes_nothing(session, stack, ending, remover):
    data = DATA[: 8 * MIB + 1]
    upload = all_but_the_last_part(session, data)
    if ending == "cancelled":
        ok(session.http.delete(f"{session.path}/uploads/{upload['upload_id']}"), 204)
    else:
        session.put(upload["parts"][-1], data)
        session.complete(upload)
    if ending == "purged":
        ok(session.purge(upload["upload_id"]), 204)
    with backstage.quiet(stack):
        assert leftovers(session) == []
        session.put_all(upload, bytes(len(data)))
        session.complete(upload)
        if remover == "event":
            stack.deliver_queues()
        else:
            backstage.sweep_in(stack, 2 * HOUR)
    assert leftovers(session) == []
    assert backstage.stored_bytes(session, "objects") == (data if ending == "ready" else b"")


@pytest.mark.moto_only
def test_a_deleted_session_keeps_no_part_even_a_late_one(session, stack):
    upload, prefix = all_but_the_last_part(session), f"parts/{backstage.sid_of(session)}/"
    session.http.delete(session.path)
    stack.wait_idle()
    assert list(runtime.service().bucket.keys(prefix)) == []
    session.put(upload["parts"][-1], DATA)
    stack.deliver_queues()
    assert list(runtime.service().bucket.keys(prefix)) == []
