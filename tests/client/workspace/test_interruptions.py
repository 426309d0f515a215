"""Pushes, pulls and steps that are killed or fail."""

import hashlib
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from holdall import Forbidden, Retries
from tests.client.folders import everything, fill, stored
from tests.client.relay import ends_with, is_download, is_put, pass_on
from tests.support.samples import noise
from tests.support.tenants import MIB


@pytest.mark.slow
def test_a_killed_pull_catches_up_and_pushes_nothing(stack, tenant, session, here, there, killable):
    def publish(round_):
        fill("a", {f"{n % 9}/{n}": b"%d %d" % (round_, n) for n in range(900)})
        return here.push().cursor

    publish(1)
    there.pull()
    publish(2)
    assert not killable.run(
        stack.url, tenant.token(), session.id, "b", "pull", killed_at=400, counting=["os.rename"]
    )
    assert 300 < sum(data[0] == ord("2") for data, _ in everything("b").values() if data) < 500
    cursor = publish(3)
    assert there.pull().skipped == []
    assert (there.push().cursor, everything("b")) == (cursor, everything("a"))


def test_an_edit_to_what_a_killed_pull_brought_is_no_conflict(stack, tenant, session, here, there, killable):
    fill("a", {"first": b"1", "second": b"2"})
    here.push()
    assert not killable.run(
        stack.url, tenant.token(), session.id, "b", "pull", killed_at=2, counting=["os.rename"]
    )
    [path] = everything("b")
    fill("b", {path: b"edited"})
    assert there.push().updated == [path]


@pytest.mark.parametrize(
    ("step", "most_parts"),
    [(ends_with("/uploads"), 4), (is_put, 4), (ends_with("/changes"), 1)],
    ids=["begin", "part", "change"],
)
@pytest.mark.slow
def test_a_killed_push_gives_its_room_back_when_it_is_run_again(
    session, here, environment, relay, step, most_parts
):
    fill("a", {"kept": noise(17 * MIB), "changed": noise(2 * MIB), "removed": noise(3 * MIB)})
    killed = threading.Event()

    def kill(exchange):
        if not exchange.path.endswith("/changes"):
            exchange.forward()
        process.kill()
        killed.set()

    relay.on(step, kill)
    command = [sys.executable, "-m", "holdall", "push", session.id, "a"]
    with subprocess.Popen(command, env=environment | relay.environment) as process:
        assert killed.wait(60)
    assert session.info().pending_uploads == 3
    fill("a", {"changed": noise(2 * MIB, 1)})
    Path("a/removed").unlink()
    relay.heal()
    assert here.push().created == ["changed", "kept"]
    assert len(relay.parts_sent()) <= most_parts
    assert (session.info().pending_bytes, stored(session)["kept"]) == (0, noise(17 * MIB))


def test_a_push_that_was_forbidden_holds_up_no_pull(session, connect, tenant):
    session.register(b"1", path="theirs")
    fill("a", {"mine": b"2"})
    reader = connect(tenant.token("read")).session(session.id).workspace("a")
    with pytest.raises(Forbidden):
        reader.push()
    assert reader.pull().written == ["theirs"]


def test_steps_do_not_grow_the_folders_state_without_end(here):
    fill("a", {f"{n}": b"" for n in range(1000)})
    sizes = []
    for _ in range(6):
        with here.step("n"):
            pass
        sizes += [each.stat().st_size for each in Path("a/.holdall").glob("workspace-*")]
    assert max(sizes) < 200_000


@pytest.mark.slow
def test_a_large_file_and_its_checksum_are_one_commit(session, here, relay):
    fill("a", {"model.bin": b"old", "model.sha256": b"old", "stale": b"1"})
    here.push()
    relay.heal()
    with here.step("train") as step:
        data = noise(24 * MIB)
        fill("a", {"model.bin": data, "model.sha256": hashlib.sha256(data).digest()})
        Path("a/stale").unlink()
    assert (step.pushed.updated, step.pushed.deleted) == (["model.bin", "model.sha256"], ["stale"])
    assert sum(map(ends_with("/changes"), relay.requests)) == 1


@pytest.mark.parametrize("how", ["raises", "hook", "killed", "killed after publishing"])
def test_what_a_failed_step_left_goes_out_with_the_next_and_the_rest_is_reported(session, here, how, caplog):
    fill("a", {"from before": b"1"})
    if how == "raises":
        with pytest.raises(ZeroDivisionError) as raised, here.step("train") as step:
            Path("a/model.bin").write_text("1") / 0
        assert "model.bin" in raised.value.__notes__[0]
        assert [each.path for each in step.unpublished] == ["from before", "model.bin"]
    else:
        here.before_node("train", "python")
        if how == "killed after publishing":
            here.step("train").__enter__().publish()
        fill("a", {"model.bin": b"1"})
        if how == "hook":
            here.after_node("train", success=False)
            assert "model.bin" in caplog.text
    with session.workspace("a").step("report") as step:
        fill("a", {"report.txt": b"1"})
    assert step.pushed.created == ["model.bin", "report.txt"]
    assert [each.path for each in step.pushed.skipped] == ["from before"]
    assert here.push().created == ["from before"]


def test_a_large_file_that_is_purged_during_a_pull_is_skipped_without_a_wait(session, connect, relay):
    large = session.register(noise(3 * MIB), path="large")
    session.register(b"1", path="small")

    def purge_first(exchange):
        session.purge(large.attachment_id)
        pass_on(exchange)

    relay.on(lambda request: is_download(request) and "/objects/" in request.path, purge_first)
    patient = connect(retries=Retries(first_pause=3600, longest_pause=3600))
    pulled = patient.session(session.id).workspace("b").pull()
    assert (pulled.written, [each.path for each in pulled.skipped]) == (["small"], ["large"])
