import io
import json
import zipfile

import pytest

from holdall import Conflict, NotFound
from holdall.cli import main
from tests.end_to_end.waiting import event_of, in_time


def contents(response):
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}


def test_following_redirects_is_enough_to_get_the_zip(session, http):
    session.upload(b"upload", name="a.txt")
    session.register(b"print(1)\n", path="src/main.py")
    files = contents(http.get(f"/api/sessions/{session.id}/download"))
    assert (files["a.txt"], files["main.py"]) == (b"upload", b"print(1)\n")


def test_closing_builds_the_archive_and_then_cleans_the_uploads(new_session, http):
    session = new_session(clean_on_close=True)
    session.upload(b"kept", name="a.txt")
    assert session.close().state == "closed"
    with pytest.raises(Conflict):
        session.upload(b"late", name="b.txt")
    event_of(session, type="archive", state="ready", closing=True)
    in_time(lambda: not session.listing().attachments)
    assert contents(http.get(f"/api/sessions/{session.id}/download"))["a.txt"] == b"kept"


def test_deleting_removes_the_files_and_retires_the_id(client, session, anyone):
    link = session.meta(session.upload(b"gone", name="a.txt").attachment_id).url
    assert anyone.get(link).content == b"gone"
    session.delete()
    with pytest.raises(NotFound):
        session.info()
    in_time(lambda: session.erasure().state == "emptied")
    assert anyone.get(link).status_code in (403, 404)
    with pytest.raises(Conflict):
        client.create_session(session.id)


def test_the_doctor_finds_nothing_wrong(target, origin, monkeypatch, capsys):
    monkeypatch.setenv("HOLDALL_URL", target[0])
    monkeypatch.setenv("HOLDALL_TOKEN", target[1])
    status = main(["doctor", "--json", *(["--origin", origin] if origin else [])])
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert (status, [each for each in checks if each["state"] == "failed"]) == (0, [])
