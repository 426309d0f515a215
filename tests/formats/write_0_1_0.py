"""Writes `0.1.0.tar.xz` with the code of release 0.1.0. From the project's root:

    git worktree add build/0.1.0 19bda3c
    R=build/0.1.0; PYTHONPATH=$R:$R/src:$R/functions:$R/infra:. python -B -P -m tests.formats.write_0_1_0

It holds `data/` (local mode's data folder), two workspace folders, and `told.json` (what 0.1.0 answered).
Its contents are history: run this again to add a case, never to make a failing test pass.
"""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

from holdall_service.operations.session import Session
from holdall_service.operations.spills import spill
from holdall_service.operations.turns import Turn

import holdall
import holdall_infra
import holdall_service
from holdall._workspace import sending
from holdall_infra.local import LocalStack
from holdall_infra.local.data_folder import DataFolder
from holdall_service.handlers import runtime
from holdall_service.operations import broadcast
from tests.formats import stored
from tests.formats.dated import WRITTEN_AT, start_service_clock_at
from tests.support import backstage, pictures, zips
from tests.support.tenants import MIB, HttpSession, Tenant, next_frame, ok, sha256, written

RELEASE = "19bda3c"
FIXTURE = Path(__file__).with_name("0.1.0.tar.xz")
# These differ from one run of the service to the next, or are the stack's settings.
_NOT_STORED = {"url", "expires_at", "limits"}


class Killed(Exception):
    """Stops a writer where a kill would have."""


def lasting(answer):
    if isinstance(answer, dict):
        return {name: lasting(value) for name, value in answer.items() if name not in _NOT_STORED}
    return [lasting(each) for each in answer] if isinstance(answer, list) else answer


class Writer:
    def __init__(self, stack, tenant, client, out):
        self.stack, self.tenant, self.client, self.out = stack, tenant, client, out
        self.told = {"ids": {}, "requests": [], "answers": {}, "hashes": {}, "zips": {}}
        self.ids = self.told["ids"]

    def post(self, path, **request):
        """With an Idempotency-Key, and noted so that a test can repeat it."""
        request |= {"headers": {"Idempotency-Key": f"key-{len(self.told['requests'])}"}}
        response = self.tenant.http.post(path, **request)
        assert response.is_success, response.text
        self.told["requests"].append({"path": path, "request": request, "answer": lasting(response.json())})
        return response.json()

    def session(self, session_id, **options):
        self.post("/api/sessions", json={"session_id": session_id, **options})
        return HttpSession(self.tenant, session_id)

    def deleted_session(self, session_id):
        session = self.tenant.session(session_id=session_id)
        session.add("gone.txt", b"gone")
        ok(session.http.delete(session.path), 202)

    def closed_session(self, session_id, **options):
        session = self.tenant.session(session_id=session_id, **options)
        self.ids[f"{session_id} upload"] = session.add("input.txt", b"an upload\n")
        session.write("output.txt", b"a result\n")
        ok(session.http.post(f"{session.path}/close"))
        self.stack.wait_idle()
        self.told["zips"][session_id] = {name: sha256(data) for name, data in zips.download(session).items()}
        return session

    def project(self):
        session = self.session("project", limits={"session_files": 5000})
        brief = self.post("/api/uploads/project", files={"file": ("brief.txt", "the brief\n")})
        small = {"name": "é.csv", "content": base64.b64encode(b"a,b\n").decode(), "extra": {"row": [1]}}
        self.post(f"{session.path}/attachments", json={"files": [small | {"description": "A table"}]})
        image = session.upload("picture.png", pictures.plain(64, 64))
        self.ids["brief"] = brief["attachment_id"]

        workspace = self.client.session("project").workspace(folder := self.out / "workspace")
        (folder / "src").mkdir(parents=True)
        texts = ("notes.txt", "src/main.py", "deleted.txt", "purged.txt", "behind.txt", "unanswered.txt")
        for path in texts:
            (folder / path).write_text(f"first {path}\n" * 20)
        (folder / "run.sh").write_text("#!/bin/sh\necho run\n")
        (folder / "run.sh").chmod(0o755)
        (folder / "empty.txt").touch()
        (folder / "large.csv").write_bytes(b"1,2,3,4\n" * (MIB // 4))
        workspace.push("first")
        (folder / "notes.txt").write_text("second notes\n")
        (folder / "deleted.txt").unlink()
        workspace.push("second")
        for event in session.events():
            self.ids[event["relative_path"] if event["node_id"] else event["file_name"]] = event[
                "attachment_id"
            ]
        ok(session.purge(self.ids["purged.txt"]), 204)
        workspace.pull()

        # The service has this folder's last change, and never got the other's.
        other = self.client.session("project").workspace(self.out / "undelivered")
        self.cut_off_push(workspace, "unanswered.txt", delivered=True)
        other.pull()
        self.cut_off_push(other, "src/main.py", delivered=False)
        newer = written("behind.txt", b"another writer's\n", kind="file", description="Newer")
        self.post(f"{session.path}/workspace/changes", json={"node_id": "other", "changes": [newer]})

        cited = [brief["attachment_id"], image["attachment_id"], self.ids["notes.txt"]]
        self.post(
            f"{session.path}/messages", json={"text": "Look", "attachments": cited, "workflow": "a.yaml"}
        )
        session.send("A long message. " * 200)
        shrunk = {"format": "anthropic", "vision": True, "limits": {"image_edge": 16}}
        ok(session.http.post(f"{session.path}/projection", json=shrunk))
        self.ids["archive"] = zips.finished(session, zips.request(session, include_ext=["txt"]))["archive_id"]
        return session

    def cut_off_push(self, workspace, path, *, delivered):
        async def send_and_die(*arguments, send=sending.send):
            if delivered:
                await send(*arguments)
            raise Killed

        (workspace.folder / path).write_text(f"second {path}\n")
        with patch.object(sending, "send", send_and_die), suppress(Killed):
            workspace.push("cut off")

    def transfers(self):
        session = self.session("transfers")
        [pending] = self.post(f"{session.path}/uploads", json={"files": [{"name": "a.txt", "size": 7}]})[
            "uploads"
        ]
        half_sent = session.begin("half.bin", large := b"half" * (9 * MIB // 4))
        session.put(half_sent["parts"][0], large)
        staged = session.begin("staged.txt", b"staged", purpose="workspace")
        session.put_all(staged, b"staged")
        failed = session.begin("failed.txt", b"wrong", sha256=sha256(b"right"))
        session.put_all(failed, b"wrong")
        session.complete(staged, failed)
        uploads = {"pending": pending, "half sent": half_sent, "staged": staged, "failed": failed}
        self.ids |= {name: upload["upload_id"] for name, upload in uploads.items()}
        self.post(
            f"{session.path}/copies", json={"from_session": "project", "attachment_ids": [self.ids["brief"]]}
        )
        ready = session.upload("ready.txt", b"ready")
        # Called directly, since a real answer past Lambda's 6 MB would hold a signed URL.
        spill(Session.open(runtime.service(), self.tenant.name, session.id), b"{}", encoding="identity")
        for upload_id in [ready["attachment_id"], *(each["upload_id"] for each in uploads.values())]:
            self.note(f"{session.path}/uploads/{upload_id}")
        return session

    def unfinished_jobs(self):
        """While no worker runs."""
        session = self.tenant.session(session_id="busy")
        session.change(*(written(f"many/{n}.txt", b"%d" % n) for n in range(130)))
        upload = session.begin("verifying.bin", large := bytes(17 * MIB))
        session.put_all(upload, large)
        self.ids["verifying"] = session.complete(upload)[0]["upload_id"]
        self.ids["building"] = zips.request(session)["archive_id"]
        self.deleted_session("erasing")

    def killed_writers(self, session):
        def die_before_deleting(model, **_):
            if model.name == "DeleteItem":
                raise Killed

        service, sid = runtime.service(), backstage.sid_of(session)
        with patch("time.time", lambda: WRITTEN_AT):
            Turn(service.tables, sid).wait()
        with backstage.on_aws_calls(die_before_deleting), suppress(Killed):
            broadcast.ring(service, sid)

    def note(self, path):
        answer = self.told["answers"][path] = lasting(ok(self.tenant.http.get(path)))
        return answer

    def note_all_of(self, session):
        for route in ("", "/events?limit=100&wait_seconds=0", "/workspace"):
            self.note(session.path + route)
        for message in self.note(f"{session.path}/messages")["messages"]:
            self.note(f"{session.path}/messages/{message['message_id']}")
        self.note(f"/api/uploads/{session.id}")
        for event in session.events():
            if not event["purged"] and event["change_type"] != "deleted":
                route, version = f"{session.path}/artifacts/{event['attachment_id']}", event["version"]
                self.note(f"{route}/versions")
                self.note(f"{route}?inline=false&version={version}")
                data = session.read(event["attachment_id"], version=version)
                self.told["hashes"][f"{route}?mode=stream&version={version}"] = sha256(data)

    def write(self):
        self.deleted_session("erased")
        self.stack.wait_idle()
        backstage.sweep_at(self.stack, WRITTEN_AT + 3600)
        self.deleted_session("emptied")
        sessions = [
            project := self.project(),
            self.transfers(),
            self.closed_session("closed"),
            self.closed_session("cleaned", clean_on_close=True),
            self.closed_session("retained", retention_days=30),
            self.session("idle", idle_seconds=86400),
        ]
        self.stack.wait_idle()
        for session in sessions:
            self.note_all_of(session)
        self.note(f"{project.path}/archives/{self.ids['archive']}")
        for session_id in ("erased", "emptied"):
            self.note(f"/api/sessions/{session_id}/erasure")
        with project.socket() as socket, self.stack.paused("async"):
            next_frame(socket)
            self.unfinished_jobs()
            self.killed_writers(project)
            self.stack.wait_idle()
            # Copied while it runs, as a kill would leave it.
            unwanted = shutil.ignore_patterns("service.log", "*-journal")
            shutil.copytree(self.stack.data_dir, self.out / "data", ignore=unwanted)
        (self.out / "told.json").write_text(json.dumps(self.told, indent=1))


def require_released_code():
    for package in (holdall, holdall_infra, holdall_service):
        folder = Path(package.__file__).parent
        commit = subprocess.check_output(["git", "-C", folder, "rev-parse", "HEAD"], text=True)
        assert commit.startswith(RELEASE), f"{folder} is not at {RELEASE}. See this file's docstring."


def require_no_trace_of_this_machine(out):
    contents = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    for data in [each for each in contents if zipfile.is_zipfile(io.BytesIO(each))]:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            contents += map(archive.read, archive.namelist())
    contents += [body for _, body in stored.items(out / "data")]
    places = (out.parent, Path.cwd(), Path.home(), sys.prefix, Path(holdall.__file__).parents[2], "127.0.0.1")
    for place in map(os.fsencode, places):
        assert not any(place in data for data in contents), place


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=WRITTEN_AT, deep=False)


def main(scratch):
    require_released_code()
    os.umask(0o022)
    out, data_dir = scratch / "out", scratch / "data"
    with closing(DataFolder(data_dir)) as folder:
        folder.write("stack", {"secret": "a dummy secret, for this fixture alone"})
    start_service_clock_at(WRITTEN_AT)
    with LocalStack(data_dir) as stack, stack.paused("schedule"), Tenant(stack) as tenant:
        tenant.name = "acme"
        tenant.http.headers.update(tenant.headers())
        with holdall.Holdall(stack.url, tenant.token(), cache_dir=scratch / "cache") as client:
            Writer(stack, tenant, client, out).write()
    require_no_trace_of_this_machine(out)
    with tarfile.open(FIXTURE, "w:xz") as archive:
        for path in sorted(out.iterdir()):
            archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
