import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

from tests.support import backstage
from tests.support.samples import noise
from tests.support.tenants import MIB, eventually, ok, refusal


def entries(session, response):
    assert response.status_code == 200, response.text
    root = f"session_{session.id}/code_workspace/"
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        assert all(name.startswith(root) for name in archive.namelist())
        return {name.removeprefix(root): archive.read(name) for name in archive.namelist()}


def download(session):
    return entries(session, session.http.get(f"{session.path}/download"))


def request(session):
    return ok(session.http.post(f"{session.path}/archives"))


def finished(session, archive):
    def look():
        now = ok(session.http.get(f"{session.path}/archives/{archive['archive_id']}"))
        return now["state"] != "building" and now

    return eventually(look)


def test_the_zip_holds_every_file_and_the_manifest(session):
    files = {"サンプル.txt": b"text", "__init__.py": b"", "big.bin": noise(17 * MIB)}
    expected = {
        f"attachments/{session.upload(name, data)['attachment_id']}/{name}": data
        for name, data in files.items()
    }
    response = session.http.get(f"{session.path}/download")
    assert response.headers["Content-Disposition"] == f'attachment; filename="session_{session.id}.zip"'
    found = entries(session, response)
    assert json.loads(found.pop("attachments/attachments_manifest.json")) == session.listing()["attachments"]
    assert found == expected


def test_an_empty_session_has_a_zip(session):
    assert download(session) == {"attachments/attachments_manifest.json": b"{}"}


def test_requests_share_one_build_until_a_file_changes(session):
    session.add("a.txt", b"a")
    with ThreadPoolExecutor() as pool:
        assert [len(each) for each in pool.map(download, [session] * 4)] == [2] * 4
    assert request(session)["state"] == "ready"
    assert len(backstage.objects(session, "archives")) == 1
    session.add("b.txt", b"b")
    assert len(download(session)) == 3


def test_an_archive_is_the_session_when_it_was_asked_for(session, stack):
    session.add("before.txt", b"before")
    with stack.paused("async"):
        archive = request(session)
        session.add("after.txt", b"after")
    response = session.tenant.bare.get(finished(session, archive)["url"])
    assert [name.split("/")[-1] for name in entries(session, response)] == [
        "before.txt",
        "attachments_manifest.json",
    ]


def test_a_download_goes_on_by_redirect_while_the_zip_is_built(session, stack):
    session.add("a.txt", b"a")
    with stack.paused("async"):
        waited = session.http.get(f"{session.path}/download", follow_redirects=False)
    assert waited.status_code == 307
    assert len(entries(session, session.http.send(waited.next_request))) == 2


def test_a_failing_build_ends_with_a_reason_and_can_be_asked_for_again(session, stack):
    session.add("a.txt", b"a")

    def break_parts(model, **_):
        if model.name == "UploadPart":
            raise OSError("the link is down")

    with backstage.on_aws_calls(break_parts):
        archive = request(session)
        for _ in range(6):
            stack.wait_idle()
            backstage.sweep_in(stack, 30)
        assert finished(session, archive)["error"]["code"] == "archive_failed"
    assert backstage.unfinished_multiparts(session) == []
    assert len(download(session)) == 2


def test_a_cached_archive_expires(session, stack):
    archive = finished(session, request(session))
    backstage.sweep_in(stack, 25 * backstage.HOUR)
    assert backstage.objects(session, "archives") == []
    assert refusal(session.http.get(f"{session.path}/archives/{archive['archive_id']}")) == (
        404,
        "archive_not_found",
    )
