"""Large files that travel as patches."""

import io
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from holdall import Unavailable
from holdall._disk.reader import Reader
from holdall._uploads.transfer import Transfer
from tests.client.folders import fill, stored
from tests.client.relay import ALWAYS, ends_with, is_put, pass_on, reply
from tests.support.patches import text
from tests.support.samples import noise
from tests.support.tenants import MIB

LOG = text(2 * MIB)
EDITS = {
    "append": LOG + b"one more line\n",
    "line at the top": b"a first line\n" + LOG,
    "scattered": LOG[:5000] + b"x" + LOG[5001:-5000] + b"y" + LOG[-4999:],
}


def bytes_put(relay):
    size = sum(int(each.headers["Content-Length"]) for each in relay.requests if is_put(each))
    relay.heal()
    return size


@pytest.fixture(params=["push", "workspace.register", "files.write"])
def save(request, session, here):
    def saved(data):
        fill("a", {"log": data})
        if request.param == "push":
            assert here.push().skipped == []
        elif request.param == "files.write":
            session.files.write("log", io.BytesIO(data))
        else:
            here.register("log")

    return saved


@pytest.mark.parametrize("edit", EDITS)
def test_a_small_change_sends_only_its_blocks(session, here, relay, edit):
    fill("a", {"log": LOG})
    here.push()
    assert bytes_put(relay) < 0.7 * len(LOG)
    fill("a", {"log": EDITS[edit]})
    reports = []
    assert here.push(progress=lambda *report: reports.append(report)).updated == ["log"]
    assert 0 < bytes_put(relay) < 0.1 * len(LOG)
    assert max(reports) == reports[-1] == (len(EDITS[edit]),) * 2
    assert stored(session) == {"log": EDITS[edit]}


@pytest.mark.slow
def test_what_does_not_compress_is_one_object_until_it_has_a_second_version(session, relay, save):
    data = noise(3 * MIB // 2)
    save(data)
    assert bytes_put(relay) == len(data)
    save(data + b"1")
    relay.heal()
    save(data + b"12")
    assert bytes_put(relay) < 0.2 * len(data)
    assert stored(session) == {"log": data + b"12"}


def test_a_file_that_is_touched_or_moved_is_not_sent_again(session, here, relay):
    fill("a", {"log": LOG})
    here.push()
    relay.heal()
    os.utime("a/log", (1, 1))
    assert here.push().updated == []
    Path("a/log").rename("a/log.1")
    relay.heal()
    assert here.push().created == ["log.1"]
    assert not any(is_put(each) or ends_with("/base")(each) for each in relay.requests)
    assert stored(session) == {"log.1": LOG}


@pytest.mark.parametrize("step", [ends_with("/uploads"), ends_with("/changes")], ids=["begin", "change"])
@pytest.mark.slow
def test_a_base_that_is_purged_meanwhile_is_done_without(session, relay, save, step):
    save(LOG)
    [file] = session.listing().attachments

    def purge_first(exchange):
        session.purge(file)
        pass_on(exchange)

    relay.on(step, purge_first)
    save(EDITS["append"])
    assert (list(stored(session).values()), session.info().pending_bytes) == ([EDITS["append"]], 0)


def test_progress_adds_up_though_the_base_is_lost(session, here, relay):
    fill("a", {"log": LOG})
    here.push()
    [file] = session.listing().attachments
    relay.on(ends_with("/changes"), lambda exchange: (session.purge(file), pass_on(exchange)))
    fill("a", {"log": EDITS["append"], "small": b"1"})
    reports = []
    here.push(progress=lambda *report: reports.append(report))
    assert max(reports) == reports[-1] == (len(EDITS["append"]) + 1,) * 2


def test_a_file_that_is_rewritten_between_its_hash_and_its_patch_is_read_again(session, here, relay):
    fill("a", {"log": LOG})
    other = text(2 * MIB, 1)
    relay.on(ends_with("/base"), lambda exchange: (fill("a", {"log": other}), pass_on(exchange)))
    assert here.push().created == ["log"]
    assert (stored(session), session.info().pending_uploads) == ({"log": other}, 0)


def test_a_log_that_grows_meanwhile_is_stored_as_it_was_read(session, here, relay):
    def append(exchange):
        with Path("a/log").open("ab") as file:
            file.write(b"later")
        pass_on(exchange)

    fill("a", {"log": LOG})
    relay.on(ends_with("/base"), append, times=ALWAYS)
    assert here.push().created == ["log"]
    assert stored(session) == {"log": LOG}


@pytest.mark.slow
def test_a_database_in_use_sends_only_the_pages_around_its_change(here, there, relay):
    Path("a").mkdir()
    with closing(sqlite3.connect("a/app.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (n, filler); BEGIN")
        database.executemany("INSERT INTO t VALUES (0, hex(randomblob(500)))", [()] * 6000)
        database.execute("COMMIT")
        here.push()
        whole = bytes_put(relay)
        database.execute("UPDATE t SET n = 1 WHERE rowid = 3000")
        assert here.push().updated == ["app.db"]
    assert bytes_put(relay) < whole / 5
    there.pull()
    with closing(sqlite3.connect("b/app.db")) as database:
        assert database.execute("SELECT count(*), sum(n) FROM t").fetchone() == (6000, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit another process's files")
def test_a_patch_that_has_no_room_on_disk_is_sent_whole(session, here, monkeypatch):
    import resource

    def spawn_with_little_room(reader, spawn=Reader._spawn):
        process = spawn(reader)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        return process

    fill("a", {"log": LOG})
    with monkeypatch.context() as patched:
        patched.setattr(Reader, "_spawn", spawn_with_little_room)
        pushed = here.push()
        fill("a", {"log": EDITS["append"]})
        here.register("log")
    assert (pushed.created, pushed.skipped, session.files.read("log")) == (["log"], [], EDITS["append"])


def test_a_file_in_conflict_is_charged_for_what_changes(session, here, there):
    fill("a", {"log": LOG})
    here.push()
    there.pull()
    fill("b", {"log": text(2 * MIB, 1)})
    there.push()
    fill("a", {"log": LOG + b"one\n"})
    assert here.push().conflicts
    before = session.info().bytes
    fill("a", {"log": LOG + b"one\ntwo\n"})
    here.push()
    assert session.info().bytes - before < MIB / 2


def test_a_rotated_log_is_charged_for_what_changed(session, here):
    fill("a", {"log": LOG})
    here.push()
    # Only a file that has been still for a moment is known by its stamp.
    here.push()
    before = session.info().bytes
    with Path("a/log").open("ab") as log:
        log.write(b"the last line\n")
    Path("a/log").rename("a/log.1")
    fill("a", {"log": b""})
    here.push()
    assert (session.info().bytes - before < MIB / 2, session.files.read("log.1")) == (
        True,
        LOG + b"the last line\n",
    )


def test_a_write_keeps_no_named_copy_of_its_patch_while_it_is_sent(session, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    left, send = [], Transfer.send

    async def looking(transfer, slots):
        left.append(list(temporary.iterdir()))
        await send(transfer, slots)

    monkeypatch.setattr(Transfer, "send", looking)
    session.files.write("log", LOG)
    assert left == [[]]


@pytest.mark.slow
@pytest.mark.parametrize("base_changes", [False, True])
def test_a_killed_patch_resumes_unless_its_base_has_changed(session, here, environment, relay, base_changes):
    data = text(36 * MIB)
    fill("a", {"log": data})
    killed = threading.Event()

    def kill(exchange):
        exchange.forward()
        process.kill()
        killed.set()

    relay.on(is_put, kill)
    relay.on(is_put, lambda exchange: None, times=ALWAYS)
    command = [sys.executable, "-m", "holdall", "push", session.id, "a"]
    with subprocess.Popen(command, env=environment | relay.environment) as process:
        assert killed.wait(60)
    relay.heal()
    if base_changes:
        session.register(LOG, path="log")
        relay.heal()
    assert here.push().skipped == []
    assert len(relay.parts_sent()) == (3 if base_changes else 2)
    assert (session.info().pending_bytes, stored(session)) == (0, {"log": data})


@pytest.mark.slow
def test_writing_a_local_file_again_resumes_its_patch(session, relay):
    Path("log").write_bytes(data := text(20 * MIB))
    relay.on(ends_with("/complete"), reply(503), times=ALWAYS)
    with pytest.raises(Unavailable):
        session.files.write("log", "log")
    relay.heal()
    session.files.write("log", "log")
    assert (relay.parts_sent(), session.info().pending_uploads) == ([], 0)
    assert stored(session) == {"log": data}
