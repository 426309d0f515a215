import json
import os
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from holdall.cli import main

HOLDALL = [sys.executable, "-W", "error", "-m", "holdall"]


def test_the_round_trip(cli):
    Path("report.csv").write_text("a,b\n1,2\n")
    assert cli("session", "create", "demo") == "demo\n"
    [stored] = cli("upload", "demo", "report.csv", "--json")
    file_id = stored["attachment_id"]
    assert cli("ls", "demo").splitlines()[1].split() == [file_id, "8", "B", "text/csv", "report.csv"]
    assert list(cli("ls", "demo", "--json")["attachments"]) == [file_id]
    assert cli("events", "demo", "--ext", "csv", "--json")["attachment_id"] == file_id
    assert cli("events", "demo", "--mime", "image/") == ""
    assert stored["sha256"][:12] in cli("versions", "demo", file_id)
    assert cli("get", "demo", file_id, "-o", "copy.csv") == "copy.csv\n"
    assert Path("copy.csv").read_text() == "a,b\n1,2\n"
    with zipfile.ZipFile(cli("archive", "demo", "--json")["path"]) as archive:
        assert any(name.endswith("/report.csv") for name in archive.namelist())


def test_sessions_are_copied_between_closed_and_deleted(cli, session, connect):
    file_id = session.upload(b"hello", name="a.txt").attachment_id
    assert cli("session", "create", "b", "--limit", "file_bytes=99", "--json")["limits"]["file_bytes"] == 99
    assert "a.txt" in cli("cp", session.id, "b", file_id)
    reader = connect(cli("token", "--session", "b", "--scope", "read,upload").strip())
    assert reader.session("b").info().files == 1
    assert cli("rm", session.id, file_id, "--yes") == ""
    assert cli("session", "show", session.id, "--json")["files"] == 0
    assert "closed" in cli("session", "close", "b")
    assert "session closed" in cli("events", "b", "--all")
    cli("session", "delete", session.id, "--yes")
    assert [line.split()[0] for line in cli("session", "list").splitlines()] == ["SESSION", "b"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("ls absent", "absent"),
        ("ls a/b", "not a session id"),
        ("ls", "SESSION"),
        ("upload {s} absent\x1b[2J.txt", "No such file"),
        ("upload {s} .", "a folder"),
        ("upload {s} -", "--name"),
        ("get {s} absent.txt", "absent.txt"),
        ("get {s} {id}", "--force"),
        ("get {s} {id} -o a.txt/inside", "Cannot write"),
        ("events {s} --after 9", "9"),
        ("token --scope everything", "read, upload"),
        ("session create --limit size", "NAME="),
        ("session create --limit size=1", "the names are file_bytes"),
    ],
)
def test_a_mistake_is_one_clear_line(environment, session, capsys, command, cause):
    Path("a.txt").write_text("mine")
    file_id = session.upload(b"hello", name="a.txt").attachment_id
    assert main(command.format(s=session.id, id=file_id).split()) != 0
    out, err = capsys.readouterr()
    assert out == ""
    assert cause in err
    assert err.removesuffix("\n").isprintable()


@pytest.mark.slow
def test_bytes_pass_through_pipes_and_nothing_else_does(environment, session):
    data = bytes(range(256))
    upload = [*HOLDALL, "upload", session.id, "-", "--name", "piped.bin", "--json"]
    [stored] = json.loads(subprocess.run(upload, input=data, capture_output=True, check=True).stdout)
    got = subprocess.run(
        [*HOLDALL, "get", session.id, stored["attachment_id"], "-o", "-"], capture_output=True
    )
    assert (got.returncode, got.stdout, got.stderr) == (0, data, b"")


def test_a_terminal_gets_a_progress_bar_on_which_a_name_is_only_text(environment, session):
    name = "[red]a\x1b]0;title\x07.txt"
    Path(name).write_text("hello")
    ours, theirs = os.openpty()
    command = [*HOLDALL, "upload", session.id, name]
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=environment | {"TERM": "xterm"}
    ) as child:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
    assert child.returncode == 0
    assert b"5/5 bytes" in shown
    assert b"[red]a_]0;title_.txt" in shown
    assert b"\x1b]0" not in shown


def test_following_prints_each_event_as_it_happens_until_ctrl_c(environment, session):
    command = [*HOLDALL, "events", session.id, "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            for name in ("a.txt", "b.txt"):
                session.upload(name.encode(), name=name)
                assert json.loads(child.stdout.readline())["file_name"] == name
        finally:
            child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60) == (b"", b"")
    assert child.returncode == 130


@pytest.mark.slow
def test_dev_serves_the_commands_of_its_folder_and_says_what_to_try():
    with subprocess.Popen([*HOLDALL, "dev", "--port", "0"], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert "running at http://127.0.0.1:" in child.stdout.readline()
            assert main(["session", "create", "demo"]) == 0
        finally:
            child.send_signal(signal.SIGINT)
        assert "holdall upload demo" in child.stdout.read()


def run_without(modules, *args):
    """As if the modules were not installed."""
    script = f"import sys; sys.modules.update(dict.fromkeys({modules})); import holdall.__main__"
    return subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True, check=False)


def test_dev_without_its_extra_says_what_to_install():
    done = run_without(["moto", "boto3", "uvicorn"], "dev", "--port", "0")
    assert done.returncode == 1
    assert done.stderr.endswith("pip install '.[local]'\n")


@pytest.mark.slow
def test_dev_runs_without_loading_the_demo():
    script = "import sys; sys.modules['holdall.cli.demo'] = None; import holdall.__main__"
    command = [sys.executable, "-c", script, "dev", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert "running at" in child.stdout.readline()
        finally:
            child.terminate()


def test_help_loads_none_of_the_slow_libraries():
    done = run_without(["httpx", "pydantic", "websockets", "asyncio"], "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert "upload" in done.stdout


def test_commands_complete_in_a_shell():
    asked = {"_HOLDALL_COMPLETE": "complete_bash", "COMP_WORDS": "holdall session c", "COMP_CWORD": "2"}
    offered = subprocess.check_output(HOLDALL, env=os.environ | asked, text=True)
    assert offered.split() == ["create", "close"]
