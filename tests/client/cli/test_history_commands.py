import io
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from holdall.cli import main
from tests.client.folders import contents, fill, stored
from tests.support.standins import require_program


@pytest.fixture
def run(cli, session):
    """Runs a command on the session."""
    return lambda command, *args: cli(command, session.id, *args)


def undo(cli, output):
    cli(*shlex.split(output.splitlines()[-1].removeprefix("To undo: holdall ")))


def test_files_are_written_read_copied_and_moved_by_path(run, session, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"one\r\n")))
    assert run("write", "a.txt") == "a.txt  version 1\n"
    run("mkdir", "out")
    run("copy", "a.txt", "out")
    run("mv", "a.txt", "new/")
    assert run("cat", "out/a.txt") == "one\r\n"
    assert [line.split()[-1] for line in run("ls", ".").splitlines()] == ["NAME", "new/", "out/"]
    assert [each["path"] for each in run("ls", "new/a.txt", "--json")] == ["new/a.txt"]
    assert [each["path"] for each in run("ls", "--at", "1", "--json")] == ["a.txt"]
    assert Path(run("get", "a.txt", "--at", "1").strip()).read_bytes() == b"one\r\n"


def test_a_link_to_a_folder_is_entered_as_in_a_shell(run, here):
    fill("a", {"d/x": b"x", "y": b"y"})
    Path("a/link").symlink_to("d")
    here.push()
    run("mv", "y", "link")
    assert run("ls", "link").endswith("link -> d\n")
    assert [each["path"] for each in run("ls", "link/", "--json")] == ["d/x", "d/y"]


def test_a_deleted_files_path_leads_to_its_versions_and_erases_them(run, session):
    name = "0" * 32
    file_id = session.files.write(name, b"secret").attachment_id
    run("trash", name)
    assert [each["deleted"] for each in run("versions", f"./{name}", "--json")] == [False, True]
    assert run("get", f"./{name}", "--version", "1", "-o", "-") == "secret"
    assert run("rm", f"./{name}", file_id, "--json") == {"purged": [file_id]}
    assert main(["versions", session.id, file_id]) == 1


def test_the_printed_undo_works_and_leaves_later_work_alone(cli, run, session):
    session.files.write("-it's here", b"one")
    trashed = run("trash", "--", "-it's here")
    session.files.write("later", b"two")
    undo(cli, trashed)
    emptied = run("restore", "0")
    assert stored(session) == {}
    undo(cli, emptied)
    assert stored(session) == {"-it's here": b"one", "later": b"two"}


@pytest.mark.slow
def test_checkpoints_log_forks_and_pruning(run, session):
    session.files.write("a", b"one", node_id="coder")
    assert run("checkpoint", "first", "--json")["sequence"] == 1
    session.send("Try\nagain\x1b[2J")
    session.files.write("a", b"two")
    assert run("checkpoint").split()[-1] == "first"
    _, _, message, step = run("log").splitlines()
    assert message.endswith("Try again_[2J")
    assert step.endswith("(first) [coder] +1 a")
    assert run("diff", "first", "--summary").splitlines()[1].split() == ["updated", "3", "B", "3", "B", "a"]
    assert run("fork", "branch", "--at", "first") == "branch\n"
    assert run("forks").splitlines()[1].split()[:4] == ["branch", "open", session.id, "1"]
    run("checkpoint", "first", "--delete")
    assert run("prune", "--older-than", "1h", "--json")["versions"] == 0
    assert run("prune", "--keep-versions", "1").startswith("Dropped 1 ")


def test_a_mistake_changes_nothing_and_is_one_clear_line(environment, session, capsys):
    session.files.write("d/a", b"one")
    for command, cause in [
        ("rm d/a d", "a folder"),
        ("rm d/a absent", "absent"),
        ("trash d", "not empty"),
        ("cat ../a", "outside"),
        ("get d/a --at 1 --version 1", "together"),
        ("restore absent", "absent"),
        ("checkpoint --delete", "NAME"),
        ("prune", "--keep-versions"),
        ("prune --older-than soon", "7d"),
    ]:
        name, *args = command.split()
        assert main([name, session.id, *args]) != 0
        out, err = capsys.readouterr()
        assert (out, cause in err, err.count("\n")) == ("", True, 1), err
    assert stored(session) == {"d/a": b"one"}


def test_a_files_text_cannot_control_the_terminal(run, session, monkeypatch):
    session.files.write("a", b"\tred\x1b[31m\n")
    session.files.write("b", b"\0\1")
    assert run("diff", "0").splitlines() == [
        "# File a created (10 B) has control characters, which --text prints",
        "# Binary file b created (2 B)",
    ]
    assert "+\tred\x1b[31m\n" in run("diff", "0", "--text")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "+\tred_[31m\n" in run("diff", "0", "--text")
    assert run("cat", "a") == "\tred_[31m\n"
    assert main(["cat", session.id, "b"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("program", [["git", "apply"], ["patch", "-p1", "--binary", "--batch"]], ids=" ".join)
def test_a_diff_turns_the_old_folder_into_the_new(run, here, program):
    require_program(program[0])
    odd = 'd/a "b" 报告.txt'
    fill(
        "a", dict.fromkeys([odd, "gone", "run", "to_link"], b"1\n2") | {"crlf": b"1\r\n\f2\r\n", "void": b""}
    )
    Path("a/link").symlink_to("gone")
    first = here.push()
    shutil.copytree("a", "old", symlinks=True)
    for name in ("gone", "void", "link", "to_link"):
        Path("a", name).unlink()
    for name in ("link", "to_link"):
        Path("a", name).symlink_to("run")
    Path("a/run").chmod(0o755)
    Path("a/folder").mkdir()
    unshown = {"empty file.bin": b"\0", "large": b"x\n" * 2**20}
    fill("a", {odd: b"1\n3\n", "crlf": b"1\r\n\f3\r4\r\n", "empty file": b"", "new/x": b"x"} | unshown)
    here.push()
    patch = run("diff", str(first.cursor))
    assert "# Large file large created (2.0 MiB)\n" in patch
    done = subprocess.run(program, input=patch.encode(), cwd="old", capture_output=True)
    assert done.returncode == 0, done
    fill("old", unshown)
    assert contents("old") == contents("a")
    assert Path("old/to_link").is_symlink()
