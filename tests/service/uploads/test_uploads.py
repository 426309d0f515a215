import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import backstage
from tests.support.backstage import HOUR
from tests.support.samples import PNG, noise
from tests.support.tenants import MIB, eventually, ok, refusal, sha256

THREE_PARTS = noise(17 * MIB)


def counts(session):
    info = session.info()
    return {name: info[name] for name in ("files", "bytes", "pending_uploads", "pending_bytes") if info[name]}


def test_a_form_upload_is_stored(session):
    answer = ok(session.send_form("a.txt", b"hello", "text/plain"))
    attachment_id = answer.pop("attachment_id")
    assert answer == {"name": "a.txt", "mime_type": "text/plain", "size": 5, "sha256": sha256(b"hello")}
    assert session.read(attachment_id) == b"hello"


def test_a_form_upload_may_be_four_mebibytes(session):
    assert session.read(session.add("a.bin", noise(4 * MIB))) == noise(4 * MIB)
    assert refusal(session.send_form("b.bin", noise(4 * MIB + 1))) == (400, "limit_exceeded")
    assert counts(session) == {"files": 1, "bytes": 4 * MIB}


@pytest.mark.parametrize("size", [0, 1, 8 * MIB, 8 * MIB + 1, 17 * MIB])
def test_a_presigned_upload_arrives_whole(session, size):
    data = THREE_PARTS[:size]
    attachment = session.upload("a.bin", data)
    assert (attachment["size"], attachment["sha256"]) == (size, sha256(data))
    assert session.read(attachment["attachment_id"]) == data
    assert len(session.events()) == 1


@pytest.mark.slow
def test_a_batch_keeps_its_order(session):
    contents = [b"%d" % (n % 90) for n in range(120)]
    files = [{"name": f"{n}.txt", "size": len(data)} for n, data in enumerate(contents)]
    uploads = ok(session.try_begin(*files))["uploads"]
    for upload, data in zip(uploads[1:], contents[1:], strict=True):
        session.put_all(upload, data)
    unsent, *sent = session.complete(*uploads)
    assert (unsent["state"], len(unsent["parts"])) == ("pending", 1)
    assert [each["attachment"]["name"] for each in sent] == [each["name"] for each in files[1:]]
    assert [session.read(each["upload_id"]) for each in sent[::17]] == contents[1::17]
    assert len(backstage.objects(session)) == 90


def test_a_resumed_upload_gets_urls_for_the_missing_parts_alone(session):
    upload = session.begin("a.bin", THREE_PARTS)
    session.put(upload["parts"][0], THREE_PARTS)
    for resumed in (session.complete(upload)[0], session.status(upload)):
        assert (resumed["state"], [part["number"] for part in resumed["parts"]]) == ("pending", [2, 3])
    session.put_all(resumed, THREE_PARTS)
    assert session.complete(upload)[0]["state"] in ("verifying", "ready")
    assert session.settled(upload)["attachment"]["sha256"] == sha256(THREE_PARTS)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["begin", "complete"])
@pytest.mark.parametrize("padding", [b"", THREE_PARTS], ids=["small", "large"])
def test_bytes_that_belie_their_hash_fail_and_a_new_attempt_works(session, when, padding):
    hello, jello = b"hello" + padding, b"jello" + padding
    upload = session.begin("a.txt", hello, sha256=sha256(hello) if when == "begin" else None)
    session.put_all(upload, jello)
    session.complete(upload, sha256={upload["upload_id"]: sha256(hello)} if when == "complete" else {})
    assert session.settled(upload)["error"]["code"] == "content_mismatch"
    eventually(lambda: backstage.objects(session) == [])
    assert (counts(session), session.events()) == ({}, [])
    again = session.begin("a.txt", hello, sha256=sha256(hello))
    assert again["state"] == "pending"
    session.put_all(again, hello)
    session.complete(again)
    assert session.settled(again)["state"] == "ready"


def test_the_bucket_takes_only_the_declared_length_and_only_once(session):
    upload = session.begin("a.txt", b"hello")
    [part] = upload["parts"]
    assert session.put(part | {"size": 6}, b"hello!").status_code == 403
    assert session.put(part | {"headers": {}}, b"hello").status_code in (400, 403)
    session.put_all(upload, b"hello")
    session.complete(upload)
    assert session.put(part, b"jello").status_code == 412
    assert session.read(upload["upload_id"]) == b"hello"


def test_a_part_replayed_after_completion_changes_nothing(session):
    upload = session.begin("a.bin", THREE_PARTS)
    session.put_all(upload, THREE_PARTS)
    session.complete(upload)
    session.put(upload["parts"][2], noise(17 * MIB, seed=1))
    assert session.read(session.settled(upload)["upload_id"]) == THREE_PARTS


@pytest.mark.parametrize("data", [b"small", THREE_PARTS], ids=["small", "large"])
def test_completing_many_times_at_once_gives_one_record_and_one_event(session, data):
    upload = session.begin("a.bin", data)
    session.put_all(upload, data)
    with ThreadPoolExecutor() as pool:
        list(pool.map(session.complete, [upload] * 4))
    assert session.settled(upload) == session.complete(upload, upload)[1]
    assert (counts(session), len(session.events())) == ({"files": 1, "bytes": len(data)}, 1)


@pytest.mark.moto_only
def test_a_closed_tab_still_gives_one_record(session, stack):
    session.put_all(session.begin("a.txt", b"hello"), b"hello")
    stack.deliver_queues()
    assert (counts(session), len(session.events())) == ({"files": 1, "bytes": 5}, 1)


@pytest.mark.parametrize("data", [b"small", THREE_PARTS], ids=["small", "large"])
def test_the_sweeper_completes_an_upload_whose_bytes_all_arrived(session, stack, data):
    session.put_all(session.begin("a.bin", data), data)
    backstage.sweep_in(stack, 120)
    assert (counts(session), len(session.events())) == ({"files": 1, "bytes": len(data)}, 1)


@pytest.mark.slow
def test_an_abandoned_upload_is_swept_and_its_quota_returns(session, stack):
    upload = session.begin("a.bin", THREE_PARTS)
    session.put(upload["parts"][0], THREE_PARTS)
    backstage.sweep_in(stack, 23 * HOUR)
    assert counts(session) == {"pending_uploads": 1, "pending_bytes": len(THREE_PARTS)}
    backstage.sweep_in(stack, 25 * HOUR)
    assert (counts(session), backstage.objects(session, "parts")) == ({}, [])
    assert session.status(upload)["error"]["code"] == "upload_expired"


def test_the_sweeper_restarts_a_job_whose_worker_never_came(session, stack):
    upload = session.begin("a.bin", THREE_PARTS)
    session.put_all(upload, THREE_PARTS)

    def kill_the_worker(model, **_):
        if model.name == "PutItem":
            raise OSError("killed before it took the lease")

    with backstage.quiet(stack), backstage.on_aws_calls(kill_the_worker):
        session.complete(upload)
        stack.wait_idle()
    assert session.status(upload)["state"] == "verifying"
    backstage.sweep_in(stack, 120)
    assert session.status(upload)["state"] == "ready"


def test_a_cancelled_upload_leaves_nothing(session, stack):
    large, small = session.begin("a.bin", THREE_PARTS), session.begin("b.txt", b"b")
    session.put(large["parts"][0], THREE_PARTS)
    for upload in (large, small, small):
        ok(session.http.delete(f"{session.path}/uploads/{upload['upload_id']}"), 204)
    session.put_all(small, b"b")
    assert session.complete(small)[0]["error"]["code"] == "upload_cancelled"
    backstage.sweep_in(stack, 2 * HOUR)
    assert (counts(session), backstage.objects(session), backstage.objects(session, "parts")) == (
        {},
        [],
        [],
    )


def test_a_finished_upload_cannot_be_cancelled(session):
    attachment_id = session.add("a.txt", b"a")
    assert refusal(session.http.delete(f"{session.path}/uploads/{attachment_id}")) == (409, "upload_finished")
    assert session.read(attachment_id) == b"a"


def test_known_bytes_are_not_sent_again_and_get_their_own_name_and_type(session):
    first = session.add("a.txt", b"a,b")
    second = session.begin("b.csv", b"a,b", sha256=sha256(b"a,b").upper())
    assert (second["state"], second["parts"], second["attachment"]["mime_type"]) == ("ready", [], "text/csv")
    assert second["upload_id"] != first
    assert counts(session) == {"files": 2, "bytes": 3}


def test_a_duplicate_found_after_upload_is_stored_once(session):
    ids = [session.upload(name, b"same")["attachment_id"] for name in ("a.txt", "b.txt")]
    assert [session.read(each) for each in ids] == [b"same", b"same"]
    assert (len(backstage.objects(session)), counts(session)) == (1, {"files": 2, "bytes": 4})


def test_a_hash_from_another_session_gains_nothing(tenant, session):
    tenant.session().add("a.txt", b"secret")
    assert session.begin("a.txt", b"secret", sha256=sha256(b"secret"))["state"] == "pending"


def test_a_repeated_request_has_no_second_effect(session):
    file, key = {"name": "a.txt", "size": 1}, {"Idempotency-Key": "begin"}
    first, second = (ok(session.try_begin(file, headers=key))["uploads"][0] for _ in range(2))
    assert first["upload_id"] == second["upload_id"]
    for other in ([file | {"size": 2}], [file, file]):
        assert refusal(session.try_begin(*other, headers=key)) == (409, "idempotency_mismatch")
    first, second = (
        ok(session.send_form("b.txt", b"b", headers={"Idempotency-Key": "form"})) for _ in range(2)
    )
    assert first == second
    assert counts(session) == {"files": 1, "bytes": 1, "pending_uploads": 1, "pending_bytes": 1}


@pytest.mark.parametrize(
    ("limit", "files"),
    [
        ("file_bytes", [{"size": 1}, {"size": 101}]),
        ("session_bytes", [{"size": 1}] * 101),
        ("session_files", [{"size": 0}] * 101),
        ("message_image_bytes", [{"size": 101, "purpose": "message", "name": "a.PNG"}]),
        ("message_file_bytes", [{"size": 101, "purpose": "message"}]),
    ],
)
def test_a_refusal_names_the_limit_and_stores_nothing(tenant, limit, files):
    session = tenant.session(limits={limit: 100})
    response = session.try_begin(*({"name": "a.txt"} | file for file in files))
    assert refusal(response) == (400, "limit_exceeded")
    assert limit in response.text
    assert counts(session) == {}


def test_the_default_file_limit_is_five_gibibytes(session):
    assert refusal(session.try_begin({"name": "a", "size": 5 * 1024 * MIB + 1})) == (400, "limit_exceeded")
    [upload] = ok(session.try_begin({"name": "a", "size": 5 * 1024 * MIB}))["uploads"]
    assert sum(part["size"] for part in upload["parts"]) == 5 * 1024 * MIB


def test_an_image_under_another_name_is_held_to_the_image_limit(tenant):
    session = tenant.session(limits={"message_image_bytes": 10})
    upload = session.begin("a.dat", PNG, purpose="message")
    session.put_all(upload, PNG)
    assert "message_image_bytes" in session.complete(upload)[0]["error"]["detail"]


def test_parallel_uploads_cannot_overshoot_a_quota(tenant):
    session = tenant.session(limits={"session_bytes": 50})
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda _: session.try_begin({"name": "a", "size": 10}), range(16)))
    assert sorted(each.status_code for each in answers) == [200] * 5 + [400] * 11
    assert counts(session) == {"pending_uploads": 5, "pending_bytes": 50}


@pytest.mark.parametrize("data", [b"small", THREE_PARTS], ids=["small", "large"])
def test_a_copy_outlives_its_source(tenant, session, stack, data):
    source = tenant.session()
    original = source.upload("a.bin", data, description="kept")
    body = {"from_session": source.id, "attachment_ids": [original["attachment_id"]]}
    [copy] = ok(session.http.post(f"{session.path}/copies", json=body))["uploads"]
    assert copy["parts"] == []
    assert session.settled(copy)["attachment"] == original | {"attachment_id": copy["upload_id"]}
    source.http.delete(source.path)
    stack.wait_idle()
    assert session.read(copy["upload_id"]) == data
    assert session.listing()["attachments"][copy["upload_id"]]["description"] == "kept"


def test_a_copy_needs_a_token_that_reaches_the_source(tenant, stranger, session):
    for source, headers in [
        (stranger.session(), None),
        (tenant.session(), tenant.headers(session=session.id)),
    ]:
        body = {"from_session": source.id, "attachment_ids": [source.add("a.txt", b"a")]}
        response = session.http.post(f"{session.path}/copies", json=body, headers=headers)
        assert refusal(response) == (404, "session_not_found")


def test_a_form_with_two_files_is_refused_whole(session):
    response = session.http.post(
        f"/api/uploads/{session.id}", files=[("file", ("a", b"a")), ("file", ("b", b"b"))]
    )
    assert (refusal(response), session.events()) == ((400, "bad_request"), [])


def test_a_session_deleted_while_an_upload_is_read_is_not_found(session, stack):
    upload = session.begin("a.txt", b"a")
    session.put_all(upload, b"a")
    sid, deleted = backstage.sid_of(session), []

    def delete_meanwhile(model, **_):
        if model.name == "GetObject" and not deleted:
            deleted.append(session.http.delete(session.path))
            eventually(
                lambda: not any(f"{sid}#" in each and "upload#" in each for each in backstage.every_item())
            )

    with backstage.on_aws_calls(delete_meanwhile, when="after-call"):
        response = session.http.post(
            f"{session.path}/uploads/complete", json={"upload_ids": [upload["upload_id"]]}
        )
    assert refusal(response) == (404, "session_not_found")


def send_small(session, files, **options):
    listed = [
        {"name": name, "content": base64.b64encode(data).decode(), **declared}
        for name, data, declared in files
    ]
    return session.http.post(f"{session.path}/attachments", json={"files": listed}, **options)


def test_small_files_in_one_request_are_uploads_like_any_other(session):
    session.add("known.txt", b"known")
    files = [
        ("../a.png", b"text", {"description": "d"}),
        ("b", b"text", {}),
        ("c", b"known", {}),
        ("d.py", b"", {}),
    ]
    key = {"headers": {"Idempotency-Key": "once"}}
    stored = ok(send_small(session, files, **key))["attachments"]
    assert ok(send_small(session, files, **key))["attachments"] == stored
    assert refusal(send_small(session, files[:1], **key)) == (409, "idempotency_mismatch")
    assert [session.read(each["attachment_id"]) for each in stored] == [data for _, data, _ in files]
    record = session.listing()["attachments"][stored[0]["attachment_id"]]
    assert (record["ref"]["name"], record["kind"], record["extra"]["source"]) == (
        "a.png",
        "file",
        "user_upload",
    )
    assert (counts(session), len(session.events())) == ({"files": 5, "bytes": 9}, 5)
    for each in stored:
        ok(session.purge(each["attachment_id"], headers=session.tenant.headers("upload")), 204)
    assert (counts(session), backstage.objects(session, "bundles")) == ({"files": 1, "bytes": 5}, [])


@pytest.mark.parametrize(
    "limits", [{"file_bytes": 2}, {"session_bytes": 3}, {"session_files": 1}, {"message_file_bytes": 2}]
)
def test_small_files_past_a_limit_are_refused_together(tenant, limits):
    session = tenant.session(limits=limits)
    response = send_small(session, [("a", b"1", {}), ("b", b"123", {"purpose": "message"})])
    assert (refusal(response), next(iter(limits)) in response.text) == ((400, "limit_exceeded"), True)
    assert (counts(session), backstage.objects(session, "bundles")) == ({}, [])


def test_cancelling_many_uploads_frees_their_room_and_spares_a_finished_one(session):
    finished = session.upload("a.txt", b"kept")["attachment_id"]
    begun = ok(session.try_begin(*[{"name": "b", "size": 10}] * 50))["uploads"]
    ids = [finished, *(each["upload_id"] for each in begun)]
    ok(session.http.post(f"{session.path}/uploads/cancel", json={"upload_ids": ids}), 204)
    assert (session.info()["pending_bytes"], session.read(finished)) == (0, b"kept")
    assert session.status(begun[-1])["error"]["code"] == "upload_cancelled"
