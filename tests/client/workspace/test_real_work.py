"""Projects that are pushed, pulled into another folder, and used there with their own tools."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.client.folders import everything, fill
from tests.support.standins import require_program

LONG_AGO = 1_500_000_000

C_PROJECT = {
    "Makefile": b"app: main.o one.o ten.o\n\t@cc -o $@ $^ && echo $@\n%.o: %.c\n\t@cc -c $< && echo $@\n",
    "main.c": b'#include <stdio.h>\nint one(void), ten(void);\nint main() { printf("%d", one() + ten()); }\n',
    "one.c": b"int one(void) { return 1; }\n",
    "ten.c": b"int ten(void) { return 10; }\n",
}


def run(folder, *command):
    """The command's output, with none of the developer's settings or an outer `make`'s flags."""
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def git(folder, *arguments):
    author = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
    return run(folder, require_program("git"), *author, *arguments)


def commit(folder, files, message):
    fill(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--message", message)


def make(folder, *targets):
    """What it built, in order."""
    require_program("cc")
    return run(folder, require_program("make"), "--silent", *targets).split()


def published(pushed):
    return pushed.created + pushed.updated + pushed.deleted


@pytest.fixture
def repositories(session):
    """One repository in the folders `a` and `b`."""
    here, there = (session.workspace(folder, include=[".git"]) for folder in "ab")
    fill("a", {"build.sh": b"#!/bin/sh\n"})
    Path("a/build.sh").chmod(0o755)
    Path("a/CLAUDE.md").symlink_to("docs/guide.md")
    git("a", "init", "--initial-branch", "main")
    commit("a", {"docs/guide.md": b"guide"}, "first")
    here.push()
    there.pull()
    return here, there


@pytest.mark.slow
def test_a_pulled_repository_is_whole_and_clean(repositories):
    _, there = repositories

    assert published(there.push()) == []
    assert git("b", "status", "--porcelain") == ""
    assert git("b", "fsck", "--strict") == ""
    assert git("b", "rev-parse", "HEAD") == git("a", "rev-parse", "HEAD")


@pytest.mark.slow
def test_a_repository_that_was_packed_on_another_branch_goes_back_and_forth(repositories):
    here, there = repositories
    git("b", "switch", "--create", "side")
    shutil.rmtree("b/docs")
    commit("b", {"docs": b"a file now"}, "second")
    git("b", "gc")

    assert there.push().conflicts == []
    assert here.pull().skipped == []
    assert everything("a") == everything("b")
    assert git("a", "fsck", "--strict") == ""
    assert git("a", "log", "--format=%s").split() == ["second", "first"]

    git("a", "switch", "main")
    assert here.push().conflicts == []
    assert there.pull().skipped == []
    assert git("b", "status", "--porcelain", "--branch") == "## main"
    assert Path("b/CLAUDE.md").read_bytes() == b"guide"


@pytest.mark.slow
def test_when_two_folders_commit_the_later_commit_is_kept_on_a_branch(repositories):
    here, there = repositories
    commit("a", {"a.txt": b"a"}, "earlier")
    commit("b", {"b.txt": b"b"}, "later")

    here.push()
    kept_as = dict(there.push().conflicts)[".git/refs/heads/main"]
    here.pull()

    assert git("a", "fsck", "--strict") == ""
    assert git("a", "log", "--format=%s", "main").split() == ["earlier", "first"]
    assert git("a", "log", "--format=%s", kept_as.removeprefix(".git/")).split() == ["later", "first"]


@pytest.mark.slow
def test_a_pulled_node_modules_runs_through_its_links(session):
    require_program("node")
    # As pnpm lays it out: a package finds its dependencies only from its real place.
    store = "a/node_modules/.pnpm/greet@1.0.0/node_modules"
    fill(
        store,
        {
            "greet/cli.js": b'#!/usr/bin/env node\nconsole.log(require("@words/hello"), process.argv[2]);\n',
            "@words/hello/index.js": b'module.exports = "hello";\n',
        },
    )
    Path(store, "greet/cli.js").chmod(0o755)
    Path("a/node_modules/greet").symlink_to(".pnpm/greet@1.0.0/node_modules/greet")
    Path("a/node_modules/.bin").mkdir()
    Path("a/node_modules/.bin/greet").symlink_to("../greet/cli.js")
    here, there = (session.workspace(folder, include=["node_modules"]) for folder in "ab")

    assert here.push().skipped == []
    shutil.rmtree("a")
    there.pull()

    assert run("b", "node_modules/.bin/greet", "world") == "hello world"
    assert published(there.push()) == []


@pytest.fixture
def half_built(here):
    """`main.o` is current, `one.o` is older than its source, and `ten.o` is missing."""
    fill("a", C_PROJECT)
    make("a", "main.o", "one.o")
    for minute, name in enumerate(["Makefile", "main.c", "ten.c", "main.o", "one.o", "one.c"]):
        os.utime(Path("a", name), (LONG_AGO + 60 * minute,) * 2)
    here.push()


@pytest.mark.usefixtures("half_built")
@pytest.mark.slow
def test_make_builds_only_the_rest_of_a_pulled_project(there):
    there.pull()

    assert make("b") == ["one.o", "ten.o", "app"]
    assert run("b", "./app") == "11"


@pytest.mark.usefixtures("half_built")
@pytest.mark.slow
def test_make_builds_only_the_rest_of_an_unzipped_project(session):
    session.download_archive("project.zip")
    run(".", require_program("unzip"), "project.zip")
    (folder,) = Path().glob("*/code_workspace")

    assert make(folder) == ["one.o", "ten.o", "app"]
    assert run(folder, "./app") == "11"


@pytest.mark.usefixtures("half_built")
@pytest.mark.slow
def test_make_rebuilds_after_a_pulled_undo(here, there):
    shutil.copy2("a/one.c", "backup.c")
    fill("a", {"one.c": b"int one(void) { return 2; }\n"})
    here.push()
    there.pull()
    make("b")
    assert run("b", "./app") == "12"

    shutil.copy2("backup.c", "a/one.c")
    here.push()
    there.pull()

    assert make("b") == ["one.o", "app"]
    assert run("b", "./app") == "11"
