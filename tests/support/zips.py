"""Asking for archives, and reading them back with independent programs."""

import io
import os
import subprocess
import zipfile

from tests.support.standins import require_program
from tests.support.tenants import ok

MANIFEST = "attachments/attachments_manifest.json"
READERS = {"unzip": ["-tq"], "7z": ["t"], "bsdtar": ["-xOf"]}


def check_with(reader, path):
    """Each of them checks every member's CRC."""
    command = [require_program(reader), *READERS[reader], path]
    done = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | {"LC_ALL": "C.UTF-8"}
    )
    assert (done.returncode, done.stderr) == (0, b"")


def entries(session, response):
    assert response.status_code == 200, response.text
    root = f"session_{session.id}/code_workspace/"
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        assert all(name.startswith(root) for name in archive.namelist())
        return {name.removeprefix(root): archive.read(name) for name in archive.namelist()}


def download(session):
    return entries(session, session.http.get(f"{session.path}/download"))


def request(session, **filters):
    return ok(session.http.post(f"{session.path}/archives", json=filters))


def finished(session, archive):
    return ok(
        session.http.get(f"{session.path}/archives/{archive['archive_id']}", params={"wait_seconds": 25})
    )
