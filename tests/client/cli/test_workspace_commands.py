import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from holdall.cli import main
from tests.client.folders import contents, fill

HOLDALL = [sys.executable, "-W", "error", "-m", "holdall"]


def published(session):
    return [(event.relative_path, event.node_id) for event in session.events()]


def test_push_and_pull_say_what_they_did_and_what_they_skipped(session, environment, capsys):
    fill("a", {"src/a.py": b"1", ".env": b"secret"})
    assert main(["push", session.id, "a", "--node", "n"]) == 0
    assert capsys.readouterr() == ("created  src/a.py\n", "holdall: skipped .env: may hold secrets\n")
    assert main(["pull", session.id, "b", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "written": ["src/a.py"],
        "removed": [],
        "skipped": [],
        "links_and_folders": [],
    }
    assert main(["ls", session.id]) == 0
    assert "src/a.py" in capsys.readouterr().out
    assert main(["push", session.id, "missing"]) == 1


@pytest.mark.parametrize(
    ("options", "status", "is_published"),
    [([], 0, True), ([], 3, False), (["--publish-on-failure"], 3, True)],
)
def test_run_works_in_the_folder_and_passes_on_the_status(
    session, environment, options, status, is_published
):
    command = ["sh", "-c", f"echo 1 > out.txt; exit {status}"]
    assert main(["run", session.id, "work", "--node", "n", *options, "--", *command]) == status
    assert Path("work/out.txt").exists()
    assert published(session) == [("out.txt", "n")] * is_published


def test_run_names_a_command_that_is_not_there(session, environment, capsys):
    assert main(["run", session.id, "work", "--", "no-such-command"]) == 127
    assert "no-such-command" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("trap", "status"), [("trap 'exit 7' TERM;", 7), ("", 128 + signal.SIGTERM)])
def test_run_passes_on_signals(session, environment, trap, status):
    script = f"{trap} echo ready; while :; do sleep 0.05; done"
    command = [*HOLDALL, "run", session.id, "work", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
    assert process.returncode == status


def test_watch_pushes_once_more_when_it_is_stopped(session, environment):
    fill("a", {"first": b"1"})
    with subprocess.Popen(
        [*HOLDALL, "watch", session.id, "a"], stdout=subprocess.PIPE, env=environment
    ) as process:
        assert process.stdout.readline() == b"created  first\n"
        fill("a", {"last": b"1"})
        process.terminate()
        assert process.stdout.read() == b"created  last\n"
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("reaches_the_service", [False, True])
def test_a_killed_push_can_be_run_again(session, environment, relay, reaches_the_service):
    fill("a", {f"{n}.txt": b"%d" % n for n in range(20)})
    killed = threading.Event()

    def kill(exchange):
        if reaches_the_service:
            exchange.forward()
        process.kill()
        killed.set()

    relay.on(lambda request: request.path.endswith("/changes"), kill)
    with subprocess.Popen(
        [*HOLDALL, "push", session.id, "a"], env=environment | relay.environment
    ) as process:
        assert killed.wait(60)
    session.workspace("a").push()
    session.workspace("b").pull()
    assert (len(published(session)), contents("b")) == (20, contents("a"))
