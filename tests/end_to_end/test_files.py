import io
import os
import random
import zipfile

import pytest

from holdall import Forbidden, Holdall, NotFound
from tests.end_to_end.waiting import event_of
from tests.support.tenants import MIB, ok, sha256


def begin(http, session, name, data):
    body = {"files": [{"name": name, "size": len(data)}]}
    return ok(http.post(f"/api/sessions/{session.id}/uploads", json=body))["uploads"][0]


def test_an_upload_comes_back_by_its_name_and_its_link(session, anyone):
    stored = session.upload(b"# Plan\n", name="über 填报.md")
    assert (stored.name, stored.mime_type) == ("über 填报.md", "text/markdown")
    assert list(session.listing().attachments) == [stored.attachment_id]
    linked = anyone.get(session.meta(stored.attachment_id).url, headers={"Range": "bytes=2-5"})
    assert (linked.status_code, linked.content) == (206, b"Plan")


def test_a_form_upload_keeps_binary_bytes_through_the_gateway(session, http):
    data = bytes(range(256)) * 1000
    stored = ok(http.post(f"/api/uploads/{session.id}", files={"file": ("a.bin", data)}))
    streamed = http.get(f"/api/sessions/{session.id}/artifacts/{stored['attachment_id']}?mode=stream")
    assert streamed.content == data


def test_a_large_file_goes_in_parts_is_verified_by_a_worker_and_is_copied_into_the_zip(session, tmp_path):
    data = random.Random(1).randbytes(23 * MIB)
    stored = session.upload(data, name="large.bin")
    assert stored.sha256 == sha256(data)
    with zipfile.ZipFile(session.download_archive(tmp_path / "all.zip")) as archive:
        [name] = (name for name in archive.namelist() if name.endswith("large.bin"))
        assert sha256(archive.read(name)) == stored.sha256


def test_an_answer_too_large_for_lambda_comes_from_the_bucket(session):
    stored = session.upload(random.Random(2).randbytes(6 * MIB), name="six.bin")
    assert len(session.meta(stored.attachment_id, inline=True).data_uri) > 8 * MIB


def test_a_stored_object_cannot_be_replaced_through_its_url(session, http, anyone):
    upload = begin(http, session, "a.txt", b"hello")
    [part] = upload["parts"]
    assert anyone.put(part["url"], content=b"hello", headers=part["headers"]).status_code == 200
    ok(http.post(f"/api/sessions/{session.id}/uploads/complete", json={"upload_ids": [upload["upload_id"]]}))
    assert anyone.put(part["url"], content=b"jello", headers=part["headers"]).status_code == 412
    assert session.read(upload["upload_id"]) == b"hello"


def test_an_upload_whose_client_left_is_finished_by_the_service(request, session, http, anyone):
    upload = begin(http, session, "left.txt", b"hello")
    [part] = upload["parts"]
    assert anyone.put(part["url"], content=b"hello", headers=part["headers"]).status_code == 200
    if not os.environ.get("HOLDALL_TEST_URL"):
        # A deployment's queue holds the bucket's event for 30 s. Local mode's can be told not to.
        request.getfixturevalue("stack").deliver_queues()
    assert event_of(session, attachment_id=upload["upload_id"]).sha256 == sha256(b"hello")


def test_a_copy_outlives_its_original(session, new_session):
    stored, other = session.upload(b"shared", name="a.txt"), new_session()
    [copy] = other.copy_from(session.id, [stored.attachment_id])
    session.purge(stored.attachment_id)
    assert other.read(copy.attachment_id) == b"shared"


def test_a_workspace_is_pushed_changed_and_pulled(session, anyone, tmp_path):
    files = {f"src/m{n}.py": f"x = {n}\n".encode() for n in range(300)} | {"big.log": b"line\n" * 500_000}
    work, copy = tmp_path / "work", tmp_path / "copy"
    (work / "src").mkdir(parents=True)
    for path, data in files.items():
        (work / path).write_bytes(data)
    assert sorted(session.workspace(work).push("first").created) == sorted(files)
    files["src/m0.py"] = b"changed\n"
    (work / "src/m0.py").write_bytes(files["src/m0.py"])
    (work / "src/m1.py").unlink()
    del files["src/m1.py"]
    pushed = session.workspace(work).push("second")
    assert (pushed.updated, pushed.deleted) == (["src/m0.py"], ["src/m1.py"])

    assert sorted(session.workspace(copy).pull().written) == sorted(files)
    assert {path: (copy / path).read_bytes() for path in files} == files
    changed = event_of(session, change_type="updated")
    assert anyone.get(session.meta(changed.attachment_id, version=1).url).content == b"x = 0\n"


def test_a_purge_takes_a_file_from_its_link_its_events_and_the_next_zip(session, anyone):
    uploaded = session.upload(b"secret one", name="secret.txt").attachment_id
    bundled = session.register(b"secret two", path="secret.py").attachment_id
    session.register(b"public", path="public.py")
    links = [session.meta(uploaded).url, session.meta(bundled).url, session.archive().url]
    assert all(anyone.get(link).status_code == 200 for link in links)
    session.purge(uploaded)
    session.purge(bundled)
    assert all(anyone.get(link).status_code in (403, 404) for link in links)
    assert "secret" not in str(list(session.events()))
    with zipfile.ZipFile(io.BytesIO(anyone.get(session.archive().url).content)) as archive:
        assert {name.rpartition("/")[2] for name in archive.namelist()} == {
            "public.py",
            "attachments_manifest.json",
        }


def test_a_narrow_token_does_only_what_it_was_made_for(client, session, new_session, anyone):
    assert anyone.get(f"{client.url}/api/sessions/{session.id}").status_code == 401
    with Holdall(client.url, client.create_token(session_id=session.id).token) as reader:
        assert reader.session(session.id).info().files == 0
        with pytest.raises(Forbidden):
            reader.session(session.id).upload(b"x", name="x")
        with pytest.raises(NotFound):
            reader.session(new_session().id).info()
