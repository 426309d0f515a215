"""Asking for archives, and reading them back with independent programs."""

import io
import json
import os
import stat
import subprocess
import zipfile
from contextlib import contextmanager
from unittest.mock import patch

from tests.support.standins import require_program
from tests.support.tenants import ok

MANIFEST = "attachments/attachments_manifest.json"
READERS = {"unzip": ["-tq"], "7z": ["t"], "bsdtar": ["-xOf"]}
_EXTRACTING = {"unzip": ["-q"], "7z": ["x", "-bso0"], "bsdtar": ["-xf"]}


def check_with(reader, path):
    """Each of them checks every member's CRC."""
    _run(reader, *READERS[reader], path)


def extract(reader, session, data, folder, *, zone="UTC"):
    """Returns the extracted workspace."""
    (folder / "session.zip").write_bytes(data)
    _run(reader, *_EXTRACTING[reader], "session.zip", cwd=folder, zone=zone)
    return folder / f"session_{session.id}/code_workspace"


def _run(program, *arguments, cwd=None, zone="UTC"):
    done = subprocess.run(
        [require_program(program), *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        cwd=cwd,
        env=os.environ | {"LC_ALL": "C.UTF-8", "TZ": zone},
        umask=0o022,
    )
    assert (done.returncode, done.stderr) == (0, b"")


def in_first_release_layout(data):
    """The zip of ordinary files as 0.1.0 wrote it: no header has an extra field."""
    rewritten = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as new, zipfile.ZipFile(rewritten, "w") as old:
        for info in new.infolist():
            bare = zipfile.ZipInfo(info.filename, info.date_time)
            assert stat.S_ISREG(info.external_attr >> 16)
            bare.external_attr = info.external_attr
            old.writestr(bare, new.read(info), info.compress_type)
    return rewritten.getvalue()


def entries(session, response):
    assert response.status_code == 200, response.text
    root = f"session_{session.id}/code_workspace/"
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        assert all(name.startswith(root) for name in archive.namelist())
        return {name.removeprefix(root): archive.read(name) for name in archive.namelist()}


@contextmanager
def shares_sent(stack):
    """The payloads of the shares that other workers were given."""
    worker, payloads = stack.functions.handlers["WorkerFunction"], []

    def recording(event, context):
        if "share" in event:
            payloads.append(json.dumps(event))
        return worker(event, context)

    with patch.dict(stack.functions.handlers, WorkerFunction=recording):
        yield payloads


def download(session):
    return entries(session, session.http.get(f"{session.path}/download"))


def request(session, **filters):
    return ok(session.http.post(f"{session.path}/archives", json=filters))


def finished(session, archive):
    return ok(
        session.http.get(f"{session.path}/archives/{archive['archive_id']}", params={"wait_seconds": 25})
    )
