import os
import pty
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest

from holdall import ConnectionFailed
from holdall.cli import main
from tests.client.relay import ALWAYS, cut_answer, cut_request, is_download
from tests.support.samples import noise


def test_it_resumes_a_download_that_an_earlier_call_gave_up(session, environment, relay, monkeypatch):
    session.register(noise(100_000), path="a.bin")
    relay.on(is_download, cut_answer(60_000))
    relay.on(is_download, cut_request, times=ALWAYS)
    with pytest.raises(ConnectionFailed):
        session.download_archive("all.zip")
    relay.heal()
    monkeypatch.setenv("HOLDALL_PROXY", relay.environment["HOLDALL_PROXY"])
    assert main(["archive", session.id, "-o", "all.zip"]) == 0
    assert [each.headers["Range"] for each in relay.requests if is_download(each)] == ["bytes=60000-"]
    with zipfile.ZipFile("all.zip") as archive:
        assert archive.read(f"session_{session.id}/code_workspace/a.bin") == noise(100_000)


def test_it_shows_the_build_and_the_download_on_a_terminal(session, environment):
    session.register(b"a", path="a.txt")
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-m", "holdall", "archive", session.id]
    shown = b""
    with subprocess.Popen(command, stderr=its_end, env=environment | {"TERM": "xterm"}) as process:
        os.close(its_end)
        with suppress(OSError):
            while piece := os.read(terminal, 4096):
                shown += piece
    os.close(terminal)
    assert (process.returncode, b"Building" in shown, b"Downloading" in shown) == (0, True, True)
