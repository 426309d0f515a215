"""A pull asks only for what has changed, and ends as if it had read the whole listing."""

import itertools
import os
import random
import shutil
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest

from holdall import Conflict, HoldallError, LocalFileError
from holdall._disk.root import Root
from holdall._workspace.state import State
from tests.client.folders import everything, fill
from tests.client.relay import ALWAYS, ends_with, reply, rewrite
from tests.support.backstage import counted_calls

PATHS = ["a", "b.txt", "c", "a/a", "a/b.txt", "c/a", "c/a/b.txt", "d/e", "d/f", ".git/config"]
SEEDS = range(*map(int, os.environ.get("HOLDALL_SEEDS", "1:4").split(":")))

is_listing = ends_with("/workspace/files")


def whole_listings(relay):
    return sum(is_listing(each) and "since" not in each.query for each in relay.requests)


def state_files(folder):
    paths = [Path(folder, ".holdall"), *Path(folder, ".holdall").rglob("*")]
    return {each: (each.stat().st_ino, each.stat().st_mtime_ns) for each in paths}


def reasons(pulled):
    return {each.path: each.reason.split(":")[0] for each in pulled.skipped}


def test_an_unchanged_pull_costs_the_same_at_any_size(stack, client, relay):
    costs = []
    for count in (3, 60):
        session = client.create_session()
        fill(f"from-{count}", {f"{n % 7}/{n}": b"%d" % n for n in range(count)})
        session.workspace(f"from-{count}").push()
        workspace = session.workspace(f"to-{count}")
        workspace.pull()
        before, answers = state_files(workspace.folder), []
        relay.heal()
        relay.on(is_listing, rewrite(lambda body, answers=answers: answers.append(body) or body))
        with counted_calls(stack) as calls:
            pulled = workspace.pull()
        assert (pulled.written, pulled.skipped, len(relay.requests)) == ([], [], 1)
        assert len(answers[0]) < 200
        assert state_files(workspace.folder) == before
        costs.append(calls)
    assert costs[0] == costs[1] <= Counter(GetItem=2)


def test_lasting_local_changes_are_reported_each_time_without_a_whole_listing(session, there, relay):
    fill("a", dict.fromkeys(["edited", "deleted", "both", "other", ".git/config"], b"1"))
    here = session.workspace("a", include=[".git"])
    here.push()
    there.pull()
    fill("b", {"edited": b"mine", "both": b"mine"})
    Path("b/deleted").unlink()
    fill("a", {"both": b"theirs"})
    relay.heal()
    for round_ in (b"2", b"3"):
        fill("a", {"other": round_})
        here.push()
        pulled = there.pull()
        assert pulled.written == ["other"]
        assert reasons(pulled) == {
            ".git": "Git's own data",
            "both": "differs here and in the session",
            "deleted": "deleted here, and not yet pushed",
            "edited": "edited here, and not yet pushed",
        }
    assert whole_listings(relay) == 0
    Path("b/both").unlink()
    assert there.pull().written == ["both"]
    assert session.workspace("b", include=[".git"]).pull().written == [".git/config"]
    assert ".git" in reasons(there.pull())


def test_a_folders_own_pushes_need_no_whole_listing(session, here, relay):
    fill("a", {"changed": b"1", "deleted": b"1"})
    here.push()
    here.pull()
    fill("a", {"changed": b"2", "new": b"2"})
    Path("a/deleted").unlink()
    here.push()
    session.register(b"3", path="theirs")
    relay.heal()
    pulled = here.pull()
    assert (pulled.written, pulled.removed, pulled.skipped, whole_listings(relay)) == (["theirs"], [], [], 0)


def test_a_missing_upload_is_put_back_though_the_session_is_unchanged(session, here):
    session.upload(b"1", name="notes.txt")
    [path] = here.pull().written
    Path("a", path).unlink()
    assert here.pull().written == [path]


def test_a_folder_that_became_a_link_is_not_looked_through(session, here):
    session.register(b"1", path="out/x")
    here.pull()
    Path("a/out").rename("a/moved")
    Path("a/out").symlink_to("moved")
    assert reasons(here.pull()) == {"out/x": "out is not a folder here"}


def test_a_session_made_again_under_the_same_id_is_pulled_whole(connect, stranger):
    for client, path in ((connect(), "first"), (connect(stranger.token()), "second")):
        session = client.create_session("same")
        session.register(b"1", path=path)
        assert session.workspace("a").pull().written == [path]


def test_a_replaced_file_is_newer_than_a_build_output_that_was_never_pushed(here, there):
    def publish(data, seconds):
        fill("a", {"main.c": data, "build/deep/notes": b"1"})
        for path in ("a/main.c", "a/build/deep/notes"):
            os.utime(path, (seconds, seconds))
        here.push()

    publish(b"1", 1000)
    there.pull()
    publish(b"2", 2000)
    fill("b", {"build/deep/main.o": b"built from 1"})
    assert there.pull().written == ["main.c"]
    assert Path("b/main.c").stat().st_mtime_ns > Path("b/build/deep/main.o").stat().st_mtime_ns


def test_a_folder_that_only_pushes_forgets_its_short_lived_files(here):
    here.pull()
    before = tables("a")
    fill("a", {"temporary": b"1"})
    here.push()
    Path("a/temporary").unlink()
    here.push()
    assert tables("a") == before


class History:
    """Random work in the folders `a` and `b`. Each pull of `b` is compared with a whole pull of its copy."""

    def __init__(self, session, relay, seed, kill=None):
        self.session, self.relay, self.kill = session, relay, kill
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.include, self.incremental_pulls = [], 0

    def run(self, rounds):
        steps = [self.push_theirs] * 5 + [self.edit_mine] * 3 + [self.push_mine] * 2
        steps += [self.upload, self.cite, self.purge, self.change_include, self.fail_a_pull, self.lose_a_push]
        steps += [self.restore]
        for _ in range(rounds):
            for step in self.random.choices(steps + [self.be_killed] * 2 * bool(self.kill), k=2):
                print(step.__name__)
                step()
            self.compare(force=self.random.random() < 0.08)

    def workspace(self, folder):
        return self.session.workspace(folder, include=self.include)

    def compare(self, *, force):
        shutil.rmtree("copy", ignore_errors=True)
        shutil.copytree("b", "copy", symlinks=True, ignore=shutil.ignore_patterns("last-pull.json"))
        self.relay.heal()
        pulled = self.workspace("b").pull(force=force)
        print("pull", force, pulled, whole_listings(self.relay))
        self.incremental_pulls += not whole_listings(self.relay)
        self.relay.heal()
        assert pulled == self.workspace("copy").pull(force=force)
        assert whole_listings(self.relay)
        assert everything("b") == everything("copy")
        assert tables("b") == tables("copy")

    def push_theirs(self):
        theirs = self.session.workspace("a", include=[".git"])
        theirs.pull(force=True)
        for _ in range(self.random.randint(1, 3)):
            self.edit("a")
        theirs.push()

    def edit_mine(self):
        self.edit("b")

    def push_mine(self):
        self.edit("b")
        print(self.workspace("b").push(force=self.random.random() < 0.2))

    def upload(self):
        self.session.upload(b"%d" % next(self.numbers), name="upload.txt")

    def cite(self):
        if files := self.some_file():
            with suppress(LocalFileError):
                self.session.prompt("b", messages=self.session.send("Look", attachments=files))

    def purge(self):
        for each in self.some_file():
            self.session.purge(each)

    def restore(self):
        with suppress(Conflict):
            self.session.restore(self.random.randint(0, self.session.workspace("a").push().cursor))

    def change_include(self):
        self.include = [] if self.include else [".git"]

    def fail_a_pull(self):
        self.push_theirs()
        self.relay.on(ends_with("/links"), reply(400), times=ALWAYS)
        with suppress(HoldallError):
            self.workspace("b").pull()
        self.relay.heal()

    def lose_a_push(self):
        self.edit("b")
        self.relay.on(
            ends_with("/changes"), lambda exchange: (exchange.forward(), exchange.answer(403, {}, b""))
        )
        with suppress(HoldallError):
            self.workspace("b").push()
        self.relay.heal()

    def be_killed(self):
        verb = self.random.choice(["pull", "pull", "push"])
        self.push_theirs() if verb == "pull" else self.edit("b")
        self.kill(self.session.id, "b", verb, killed_at=self.random.randrange(8, 45))

    def some_file(self):
        files = list(self.session.listing().attachments)
        return self.random.sample(files, min(1, len(files)))

    def edit(self, folder):
        path = Path(folder, self.random.choice(PATHS + sorted(everything(folder))))
        action = self.random.choice(["write"] * 4 + ["link", "mkdir", "remove", "remove", "chmod"])
        label = f"label-{next(self.numbers)}"
        print(action, path, label)
        if action == "chmod":
            # Not an upload: a push accepts its new mode by its stamp alone, which a copy does not keep.
            is_upload = "attachments" in path.parts and path.is_file()
            if os.path.realpath(path) == str(path.absolute()) and path.exists() and not is_upload:
                path.chmod(self.random.choice([0o700, 0o755] if path.is_dir() else [0o600, 0o755]))
            return
        for parent in reversed(path.parents):
            if parent.is_symlink() or parent.is_file():
                parent.unlink()
            parent.mkdir(exist_ok=True)
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        if action == "write":
            path.write_text(label)
        elif action == "link":
            path.symlink_to(label)
        elif action == "mkdir":
            path.mkdir()


def tables(folder):
    """The folder's state without its stamps, which differ in any copy."""
    [path] = Path(folder, ".holdall").glob("workspace-*")
    with closing(Root(folder)) as root:
        found = State(root, path.stem.removeprefix("workspace-")).tables()
    return found | {"files": {path: known._replace(stamp=None) for path, known in found["files"].items()}}


def test_an_incremental_pull_ends_as_a_whole_one_does(session, there, relay):
    there.pull()
    history = History(session, relay, seed=0)
    history.run(rounds=3)
    assert history.incremental_pulls


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_an_incremental_pull_ends_as_a_whole_one_does_after_long_histories_with_kills(
    stack, tenant, session, there, relay, killable, seed
):
    there.pull()
    history = History(session, relay, seed, kill=partial(killable.run, stack.url, tenant.token()))
    history.run(rounds=20)
    assert history.incremental_pulls >= 5
