"""Someone else acts while a worker is in the middle of an edit, a fork, a prune, a fold or an archive."""

from functools import partial

import pytest

from holdall_service.items import keys
from holdall_service.items.job import Job
from tests.faults import histories, past, promises
from tests.faults.trials import at_every_moment
from tests.support.samples import noise
from tests.support.tenants import refusal

pytestmark = pytest.mark.usefixtures("small_steps")


def once_the_edit_is_over(session, action, route, body=None):
    if session.underway.steps_left or session.stored().head.editing:
        assert refusal(session.session.http.post(session.session.path + route, json=body)) == (503, "busy")
    else:
        action()


@at_every_moment
def test_a_writer_during_a_restore(world):
    session, start = histories.edited(world)
    yield partial(session.push, {"src/a.bin": noise(64, 20), "src/d.bin": noise(64, 21)})
    session.restore(start)


@at_every_moment
def test_a_writer_during_a_move(world):
    session, _ = histories.edited(world)
    yield partial(session.push, {"lib/a.bin": noise(64, 20), "src/new.bin": noise(64, 21)})
    session.move("src", "lib")


@at_every_moment
def test_a_purge_during_a_restore(world):
    session, start = histories.edited(world)
    yield partial(session.purge, session.id_of("src/d.bin"))
    session.restore(start)


@at_every_moment
def test_a_purge_during_a_restore_that_undoes_a_move(world):
    session, _ = histories.edited(world)
    before = session.now
    session.move("src", "lib")
    yield partial(session.purge, session.id_of("lib/new.bin"))
    session.restore(before)


@at_every_moment
def test_a_purge_during_a_copy(world):
    session, _ = histories.edited(world)
    yield partial(session.purge, session.id_of("src/c.bin"))
    session.copy_path("src", "lib")


@at_every_moment
def test_a_purge_during_a_move(world):
    def purge():
        state = past.state_at(session)
        session.purge((state.get("lib/b.bin") or state["src/b.bin"]).file_id)

    session, _ = histories.edited(world)
    yield purge
    session.move("src", "lib")


@at_every_moment
def test_closing_during_a_deletion(world):
    session, _ = histories.edited(world)
    yield partial(once_the_edit_is_over, session, session.close, "/close")
    session.delete_path("src")


@at_every_moment
def test_a_prune_during_a_restore(world):
    session, start = histories.edited(world)
    rule = {"keep_versions": 1}
    yield partial(once_the_edit_is_over, session, partial(session.prune, **rule), "/prune", rule)
    session.restore(start)


@at_every_moment
def test_the_standing_rule_during_a_restore(world):
    session = world.session()
    session.prune(keep_versions=1, standing=True)
    for first in (0, 10):
        session.push({f"{n}.bin": noise(64, first + n) for n in range(3)})
    [job] = session.stored().items(keys.JOB, Job)
    yield lambda: world.stack.invoke("WorkerFunction", {"job": job})
    session.restore(3)


@at_every_moment
def test_a_purge_during_a_fork(world):
    session, point = histories.with_every_kind_of_version(world)
    yield lambda: [session.purge(session.id_of(each)) for each in ("cited.bin", "object.bin")]
    assert session.fork(point)


@at_every_moment
def test_a_prune_of_the_state_that_is_being_forked(world):
    session, point = histories.with_every_kind_of_version(world)
    yield partial(session.prune, keep_versions=1)
    session.fork(point)


@at_every_moment
def test_a_prune_of_the_history_that_is_being_forked(world):
    session, _ = histories.with_every_kind_of_version(world)
    yield partial(session.prune, keep_versions=1)
    assert session.fork(history=True)


@at_every_moment
def test_deleting_the_parent_during_a_fork(world):
    session, point = histories.with_every_kind_of_version(world)
    yield session.delete
    session.fork(point)


@at_every_moment
def test_a_checkpoint_during_a_prune(world):
    session, start = histories.edited(world)
    yield partial(session.checkpoint, "start", start)
    session.prune(keep_versions=1)


@at_every_moment
def test_a_restore_during_a_prune(world):
    session, start = histories.edited(world)
    yield partial(session.restore, start)
    session.prune(keep_versions=1)


@at_every_moment
def test_a_purge_during_a_fold(world):
    with histories.about_to_fold(world) as session:
        yield partial(session.purge, session.id_of("src/1.bin"))
        session.push({"new.bin": noise(64, 20)})
        yield


@at_every_moment
def test_a_prune_during_a_fold(world):
    """Bytes that the fold is copying are dropped, and are then written again."""

    def prune():
        session.push({"src/1.bin": None, "top.bin": None})
        session.prune(keep_versions=1)
        session.push({"src/1.bin": noise(64, 1), "top.bin": noise(64, 6)})

    with histories.about_to_fold(world) as session:
        yield prune
        session.push({"new.bin": noise(64, 20)})
        yield


@at_every_moment
def test_a_purge_during_an_archive_of_an_earlier_point(world):
    session, start = histories.edited(world)
    yield partial(session.purge, session.id_of("src/a.bin"))
    session.request_archive(start)
    yield
    download = session.session.http.get(f"{session.session.path}/download", params={"at": start})
    promises.check_archive(session, download.content, start)


@at_every_moment
def test_a_prune_during_an_archive_of_an_earlier_point(world):
    session, start = histories.edited(world)
    yield partial(session.prune, keep_versions=1)
    archive_id = session.request_archive(start)
    yield
    archive = session.ask("GET", f"/archives/{archive_id}")
    if archive["state"] == "ready":
        promises.check_archive(session, world.tenant.bare.get(archive["url"]).content, start)
    else:
        assert past.is_lost(session, start)
