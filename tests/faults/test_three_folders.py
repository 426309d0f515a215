"""Promises 8 and 9: three folders edit one session, and any push or pull may be killed at any step."""

import itertools
import os
import random
import shutil
from pathlib import Path

import pytest

from holdall import Holdall
from tests.client.folders import everything
from tests.client.killing import Killable
from tests.support.tenants import MIB

PATHS = ["a", "b.txt", "c", "a/a", "a/b.txt", "c/a", "a/a/a", "c/a/b.txt"]
SEEDS = range(*map(int, os.environ.get("HOLDALL_SEEDS", "0:10").split(":")))


@pytest.fixture(scope="module")
def killable():
    with Killable() as runner:
        yield runner


class World:
    """Each write has a label of its own. It must survive unless someone who had it removes or replaces it."""

    def __init__(self, session, run, root, seed):
        self.session, self.run, self.random = session, run, random.Random(seed)
        self.folders = [root / name for name in "xyz"]
        self.numbers = itertools.count()
        self.alive, self.edited, self.idle_nodes = set(), set(), set()
        self.steps = {"push": 30, "pull": 30}
        for folder in self.folders:
            self.sync(folder, "pull")

    def edit(self, folder):
        existing = list(everything(folder))
        path = folder / self.random.choice(PATHS + existing)
        action = self.random.choice(["write"] * 4 + ["link", "mkdir", "remove", "remove", "rename", "chmod"])
        label = f"label-{next(self.numbers)}"
        print(folder.name, action, path.relative_to(folder), label)
        before = self.labels(folder)
        if action == "chmod":
            if str(path.relative_to(folder)) in existing and not path.is_symlink():
                path.chmod(self.random.choice([0o700, 0o755] if path.is_dir() else [0o600, 0o644, 0o755]))
        elif action == "rename":
            source = folder / self.random.choice(existing or PATHS)
            if existing and not (path.is_relative_to(source) or source.is_relative_to(path)):
                self.clear(folder, path)
                source.rename(path)
        elif (
            action == "write"
            and not path.is_symlink()
            and str(path.relative_to(folder)) in existing
            and path.is_file()
        ):
            path.write_text(label)
        else:
            self.clear(folder, path)
            if action == "write":
                path.write_text(label + " " * (MIB if self.random.random() < 0.08 else 0))
            elif action == "link":
                path.symlink_to(label)
            elif action == "mkdir":
                path.mkdir()
        after = self.labels(folder)
        self.alive = self.alive - (before - after) | (after - before)
        self.edited.add(folder)

    def clear(self, folder, path):
        for parent in (folder / each for each in reversed(path.relative_to(folder).parents)):
            if parent.is_symlink() or parent.is_file():
                parent.unlink()
            parent.mkdir(exist_ok=True)
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    def labels(self, folder):
        held = (each for each, _ in everything(folder).values() if each)
        return {each if isinstance(each, str) else each.decode().strip() for each in held}

    def sync(self, folder, verb, *, may_be_killed=False):
        node = f"node-{next(self.numbers)}"
        killed_at = self.random.randrange(self.steps[verb]) if may_be_killed else None
        before = everything(folder, times=True) if verb == "push" else None
        report = self.run(self.session.id, folder, verb, *[node] * (verb == "push"), killed_at=killed_at)
        print(folder.name, verb, node, killed_at, report)
        if report:
            self.steps[verb] = max(self.steps[verb] * 3 // 4, report["steps"])
        if verb == "push":
            assert everything(folder, times=True) == before, "a push changed its folder"
            if folder not in self.edited:
                self.idle_nodes.add(node)
            if report:
                assert report["skipped"] == []
                self.edited.discard(folder)
        return report

    def check(self, fresh):
        for verb in ("push", "pull"):
            reports = [self.sync(folder, verb) for folder in self.folders]
        assert [each["skipped"] for each in reports] == [[]] * 3
        for folder in self.folders:
            self.sync(folder, "push")
        self.sync(fresh, "pull")
        assert self.alive <= self.labels(fresh), "an edit is lost"
        nodes = {event.node_id for event in self.session.log()}
        assert not nodes & self.idle_nodes, "a folder that nobody edited pushed something"
        for folder in self.folders:
            assert everything(folder) == everything(fresh), f"{folder.name} differs from the session"
        assert self.session.info().pending_uploads == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_no_edit_is_lost_and_the_folders_end_equal(stack, tenant, killable, tmp_path, seed):
    def run(*arguments, **options):
        return killable.run(stack.url, tenant.token(), *arguments, **options)

    with Holdall(stack.url, tenant.token()) as client:
        world = World(client.create_session(), run, tmp_path, seed)
        for _ in range(30):
            folder = world.random.choice(world.folders)
            for _ in range(world.random.choice([0, 0, 1, 2, 4])):
                world.edit(folder)
            for verb in world.random.choices(["push", "pull"], k=world.random.randint(1, 2)):
                world.sync(folder, verb, may_be_killed=world.random.random() < 0.5)
        world.check(Path(tmp_path, "fresh"))
