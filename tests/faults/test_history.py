"""Folds, edits, checkpoints, prunes and forks, each with its AWS calls failing."""

from functools import partial

import pytest

from tests.faults import histories, trials
from tests.faults.injection import Strike, intercepting, killed_after
from tests.support.backstage import HOUR
from tests.support.samples import noise
from tests.support.tenants import ok, refusal

pytestmark = pytest.mark.usefixtures("small_steps")
# These take longer to prepare than other scenarios do.
under_every_fault = partial(trials.under_every_fault, most=12)


@under_every_fault
def test_a_fold_that_replaces_another(world):
    with histories.about_to_fold(world) as session:
        yield
        session.push({"src/0.bin": None})
        yield
    assert session.stored().head.fold.sequence == session.now


@under_every_fault
def test_purging_a_file_that_a_fold_has_copied(world):
    with histories.about_to_fold(world) as session:
        yield
        session.purge(session.id_of("src/1.bin"))
        yield


@under_every_fault
def test_a_restore_in_one_commit(world):
    session, start = histories.edited(world)
    yield
    assert session.restore(start, ["src/a.bin", "src/new.bin"])["updated"] == ["src/a.bin"]


@under_every_fault
def test_a_restore_in_many_commits(world):
    session, start = histories.edited(world)
    yield
    session.restore(start)


@under_every_fault
def test_moving_a_folder(world):
    session, _ = histories.edited(world)
    yield
    session.move("src", "lib")


@under_every_fault
def test_making_and_deleting_checkpoints(world):
    session, start = histories.edited(world)
    session.checkpoint("old")
    yield
    session.checkpoint("start", start)
    session.delete_checkpoint("old")


@under_every_fault
def test_a_prune(world):
    session, _ = histories.with_every_kind_of_version(world)
    yield
    assert session.prune(keep_versions=1)["versions"] == 3


@under_every_fault
def test_a_standing_rule(world):
    session = world.session()
    session.push({"a.bin": noise(64, 1), "b.bin": noise(64, 2)})
    session.prune(older_than=3 * HOUR, standing=True)
    yield
    session.push({"a.bin": noise(64, 3)})
    world.settle()
    yield
    assert session.files[session.id_of("a.bin")].pruned


@under_every_fault
def test_a_fork(world):
    session, point = histories.with_every_kind_of_version(world)
    yield
    assert session.fork(point)


@under_every_fault
def test_a_purge_after_a_pushed_rename_and_a_move(world):
    """The first path has held another file since, which stays."""
    session = world.session()
    session.push({"first.bin": noise(64, 1), "kept.bin": noise(64, 2)})
    session.push({"first.bin": None, "second.bin": noise(64, 1)})
    session.move("second.bin", "third.bin")
    [first] = session.push({"first.bin": noise(64, 3)})
    session.purge(session.id_of("second.bin"))
    assert session.files[session.id_of("second.bin")].known
    yield
    session.purge(session.id_of("third.bin"))
    assert (list(session.files[first].known), session.files[session.id_of("second.bin")].known) == ([3], {})


def test_a_caller_that_was_told_busy_joins_the_work_again_by_its_key(world, no_broadcasts):
    with world.trial():
        session, _ = histories.edited(world)
        options = {"json": {"source": "src", "path": "lib"}, "headers": {"Idempotency-Key": "one move"}}
        move = partial(world.tenant.http.post, f"{session.session.path}/workspace/move", **options)
        strike = Strike(killed_after, lambda call: call.label == "WorkerFunction TransactWriteItems")
        with intercepting(world.stack, strike):
            assert refusal(move()) == (503, "busy")
        world.settle()
        assert ok(move())["created"] == ["lib/a.bin", "lib/b.bin", "lib/c.bin", "lib/new.bin"]


@pytest.mark.parametrize("history", [False, True])
def test_a_fork_of_a_folded_session_outlives_it(world, no_broadcasts, history):
    with world.trial(), histories.about_to_fold(world) as parent:
        fork = parent.fork(history=history)
        parent.delete()
        fork.push({"src/0.bin": noise(64, 20)})
        world.check(every_point=True)


def test_a_purge_in_a_fork_spares_a_file_where_the_purged_one_once_was(world, no_broadcasts):
    with world.trial():
        parent = world.session()
        parent.push({"old.bin": noise(64, 1)})
        parent.move("old.bin", "new.bin")
        fork = parent.fork()
        fork.push({"old.bin": noise(64, 2)})
        fork.push({"old.bin": None})
        fork.purge(fork.id_of("new.bin"))
        world.check(every_point=True)


def test_a_fork_refuses_the_states_that_were_pruned_before_it(world, no_broadcasts):
    with world.trial():
        parent, start = histories.edited(world)
        parent.prune(keep_versions=1)
        fork = parent.fork(history=True)
        fork.checkpoint("lost", start)
        world.check(every_point=True)
        assert fork.checkpoints == {}


def test_a_purge_takes_the_name_out_of_a_stored_refusal(world, no_broadcasts):
    with world.trial():
        session = world.session()
        [file_id] = session.push({"private.bin": noise(64, 1)})
        session.push({"private.bin": noise(64, 2)})
        session.prune(keep_versions=1)
        assert session.fork(1) is None
        session.purge(file_id)
        world.check()


def test_a_standing_rule_counts_a_path_that_comes_back(world, no_broadcasts):
    with world.trial():
        session = world.session()
        session.prune(keep_versions=2, standing=True)
        for data in (noise(64, 1), None, noise(64, 2)):
            [file_id] = session.push({"a.bin": data})
            world.check()
        assert list(session.files[file_id].pruned) == [1]
