"""Pushing and pulling while programs write."""

import fcntl
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from holdall import LimitExceeded
from holdall._disk.reader import Reader
from tests.client.folders import everything, fill, stored
from tests.client.relay import is_download, is_put, pass_on
from tests.support.samples import noise
from tests.support.tenants import MIB

MODES = pytest.mark.parametrize("mode", ["wal", "delete"])


def in_another_process(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.strip()


def crash(folder, sql):
    connect = f"import os, sqlite3; database = sqlite3.connect('{folder}/app.db')"
    in_another_process(f"{connect}; database.executescript({sql!r}); os._exit(0)")


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return database.execute(sql).fetchone()


@contextmanager
def database(mode, *, rows=1, pragma=""):
    Path("a").mkdir(exist_ok=True)
    with closing(sqlite3.connect("a/app.db", isolation_level=None, check_same_thread=False)) as opened:
        opened.executescript(f"{pragma}; PRAGMA journal_mode = {mode}; CREATE TABLE t (n, filler); BEGIN")
        opened.executemany("INSERT INTO t VALUES (0, randomblob(1000))", [()] * rows)
        opened.execute("COMMIT")
        yield opened


@contextmanager
def repeating(action):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_push_leaves_the_callers_own_database_undisturbed(here, there):
    count = "import sqlite3; print(*sqlite3.connect('a/app.db').execute('SELECT count(*) FROM t').fetchone())"
    with database("wal") as opened:
        pushed = here.push()
        assert in_another_process(count) == "1"
        opened.executemany("INSERT INTO t VALUES (1, '')", [()] * 100)
        assert in_another_process(count) == "101"
        assert (pushed.created, [each.path for each in pushed.skipped]) == (
            ["app.db"],
            ["app.db-shm", "app.db-wal"],
        )
        assert here.push().updated == ["app.db"]
    assert here.push().updated == []
    there.pull()
    assert (list(everything("b")), query("b/app.db", "SELECT count(*) FROM t")) == (["app.db"], (101,))


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 9 * MIB])
@pytest.mark.parametrize("call", ["push", "pull", "step", "register", "session.register", "session.upload"])
def test_no_call_drops_a_lock_of_this_process(session, here, call, size):
    session.register(b"theirs", path="locked")
    step = here.step("n").__enter__()
    fill("a", {"locked": noise(size)})
    calls = {
        "push": here.push,
        "pull": here.pull,
        "step": step.publish,
        "register": lambda: here.register("locked"),
        "session.register": lambda: session.register("a/locked"),
        "session.upload": lambda: session.upload("a/locked"),
    }
    with Path("a/locked").open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        calls[call]()
        with pytest.raises(subprocess.CalledProcessError):
            in_another_process(
                "import fcntl; fcntl.lockf(open('a/locked', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
            )


@pytest.mark.parametrize(
    "mode",
    ["wal", "delete", *(pytest.param(each, marks=pytest.mark.slow) for each in ("truncate", "memory"))],
)
def test_a_busy_database_comes_back_consistent_with_all_that_was_committed(here, there, mode):
    committed = [0]

    def transfer():
        rows = [int.from_bytes(os.urandom(2)) % 19_000 + 2 for _ in range(2)]
        opened.executescript(f"""
            BEGIN IMMEDIATE;
            UPDATE t SET n = n + 7 WHERE rowid = {rows[0]}; UPDATE t SET n = n - 7 WHERE rowid = {rows[1]};
            UPDATE t SET filler = {committed[0] + 1} WHERE rowid = 1;
            COMMIT""")
        committed[0] += 1

    with database(mode, rows=20_000, pragma="PRAGMA synchronous = OFF") as opened:
        transfer()
        with repeating(transfer):
            for _ in range(3):
                before = committed[0]
                here.push()
                there.pull()
                assert list(everything("b")) == ["app.db"]
                total, latest = query("b/app.db", "SELECT sum(n), (SELECT filler FROM t LIMIT 1) FROM t")
                assert (total, latest >= before) == (0, True)


@MODES
@pytest.mark.parametrize("locking", ["NORMAL", "EXCLUSIVE"])
def test_a_transaction_that_is_still_open_is_left_out_and_undisturbed(here, there, mode, locking):
    with database(
        mode, rows=2000, pragma=f"PRAGMA cache_size = 5; PRAGMA locking_mode = {locking}"
    ) as opened:
        opened.executescript("BEGIN EXCLUSIVE; UPDATE t SET n = 1")
        assert here.push().created == ["app.db"]
        opened.execute("COMMIT")
    there.pull()
    assert [query(f"{each}/app.db", "SELECT count(*), sum(n) FROM t") for each in "ab"] == [
        (2000, 2000),
        (2000, 0),
    ]


def test_a_crashed_programs_log_is_stored_and_never_left_beside_a_newer_database(here, there):
    with database("wal"):
        pass
    crash("a", "INSERT INTO t VALUES (1, '')")
    here.push()
    there.pull()
    crash("b", "INSERT INTO t VALUES (10, '')")
    there.push()
    assert here.pull().written == ["app.db"]
    assert query("a/app.db", "SELECT sum(n) FROM t") == (11,)


@pytest.mark.slow
@MODES
def test_a_pull_does_not_replace_a_database_under_its_program(here, there, mode):
    with database(mode) as opened:
        here.push()
        there.pull()
        with closing(sqlite3.connect("b/app.db", isolation_level=None)) as other:
            other.execute("UPDATE t SET n = 5")
        there.push()
        assert [each.path for each in here.pull().skipped] == ["app.db"]
        opened.execute("UPDATE t SET n = 9")
        assert [each.path for each in here.push().conflicts] == ["app.db"]
    assert (here.pull().skipped, query("a/app.db", "SELECT n FROM t")) == ([], (5,))


def test_commits_are_pushed_though_a_rule_skips_the_log(session, there):
    here = session.workspace("a", exclude="*.db-wal")
    with database("wal") as opened:
        here.push()
        opened.execute("INSERT INTO t VALUES (1, '')")
        assert here.push().updated == ["app.db"]


@pytest.fixture
def stored_with_its_log(session, there):
    """As 0.1.0 stored a database in use: all 100 rows are in the log. The second folder has pulled it."""
    with database("wal", rows=100):
        in_another_process("import shutil; shutil.copytree('a', 'as stored')")
    for path in Path("as stored").iterdir():
        session.register(path)
    there.pull()


@pytest.mark.parametrize("how", ["register", "a push that meets a limit"])
def test_a_stored_log_goes_in_the_commit_that_replaces_its_database(session, there, stored_with_its_log, how):
    crash("b", "INSERT INTO t VALUES (1, '')")
    if how == "register":
        there.register("app.db")
    else:
        with Path("b/huge").open("wb") as file:
            file.truncate(session.info().limits.file_bytes + 1)
        with pytest.raises(LimitExceeded):
            there.push()
    assert list(stored(session)) == ["app.db"]


def test_a_pull_spares_a_database_whose_stored_log_is_in_use(session, there, stored_with_its_log):
    session.workspace("c").pull()
    crash("c", "INSERT INTO t VALUES (1, '')")
    session.workspace("c").push()
    with closing(sqlite3.connect("b/app.db", isolation_level=None)) as opened:
        opened.execute("INSERT INTO t VALUES (5, '')")
        assert "app.db" in [each.path for each in there.pull().skipped]
    assert query("b/app.db", "SELECT count(*), sum(n) FROM t") == (101, 5)


def test_a_log_that_was_stored_as_a_file_stays_until_its_database_is_replaced(
    session, there, stored_with_its_log
):
    assert there.push().deleted == []
    crash("b", "INSERT INTO t VALUES (1, '')")
    pushed = there.push()
    assert (pushed.updated, pushed.deleted) == (["app.db"], ["app.db-shm", "app.db-wal"])
    session.workspace("c").pull()
    assert query("c/app.db", "SELECT count(*) FROM t") == (101,)


@pytest.mark.parametrize("when", ["during the download", "before it, and the database was removed"])
def test_a_pull_never_puts_a_database_beside_anothers_log(session, here, there, relay, when):
    with database("wal"):
        pass
    here.push()
    there.pull()
    crash("a", "UPDATE t SET n = 1")
    here.push()

    def commit_first(exchange):
        crash("b", "UPDATE t SET n = 2")
        pass_on(exchange)

    if when == "during the download":
        relay.on(is_download, commit_first)
    else:
        crash("b", "UPDATE t SET n = 2")
        Path("b/app.db").unlink()
    assert [each.path for each in there.pull().skipped] == ["app.db"]
    assert [each.path for each in there.push().conflicts] == ["app.db"]
    there.pull(force=True)
    assert query("b/app.db", "SELECT n FROM t") == (1,)


def test_a_journal_that_comes_and_goes_is_never_taken_for_a_file(here, monkeypatch):
    journals = Reader.journals

    def between_two_transactions(reader, paths):
        opened.execute("COMMIT")
        found = journals(reader, paths)
        opened.executescript("BEGIN; UPDATE t SET n = 2")
        return found

    # Nothing that a caller sees marks the moment between the scan and the reads.
    monkeypatch.setattr(Reader, "journals", between_two_transactions)
    with database("delete") as opened:
        opened.executescript("BEGIN; UPDATE t SET n = 1")
        assert here.push().created == ["app.db"]


@pytest.mark.slow
def test_a_transaction_with_no_journal_on_disk_is_reported_and_not_stored(here):
    with database("memory", rows=2000, pragma="PRAGMA cache_size = 5") as opened:
        opened.executescript("BEGIN; UPDATE t SET n = 1")
        pushed = here.push()
    assert (pushed.created, [each.path for each in pushed.skipped]) == ([], ["app.db"])


def test_a_file_that_is_only_named_like_a_journal_is_stored(here):
    fill("a", {"dream": b"1", "dream-journal": b"2", "brick-wal": b"3"})
    assert here.push().created == ["brick-wal", "dream", "dream-journal"]


@pytest.mark.parametrize(
    "size", [1000, *(pytest.param(size, marks=pytest.mark.slow) for size in (MIB, 3 * MIB))]
)
def test_a_file_that_is_being_rewritten_is_stored_whole_or_reported(session, here, size):
    fill("a", {"busy": bytes(size)})
    with (
        Path("a/busy").open("r+b") as file,
        repeating(lambda: os.pwrite(file.fileno(), os.urandom(1) * size, 0)),
    ):
        for _ in range(4):
            pushed = here.push()
            assert set(pushed.created + pushed.updated + [each.path for each in pushed.skipped]) <= {"busy"}
    here.push()
    versions = [session.read(event.attachment_id, version=event.version) for event in session.events()]
    assert {(len(each), len(set(each))) for each in versions} == {(size, 1)}
    assert versions[-1] == Path("a/busy").read_bytes()


@pytest.mark.parametrize("size", [10, 9 * MIB])
def test_a_log_that_never_stops_growing_still_goes(session, here, size):
    fill("a", {"log": noise(size)})
    with Path("a/log").open("ab", buffering=0) as file, repeating(lambda: file.write(b".")):
        assert here.push().created == ["log"]
    assert len(sent := stored(session)["log"]) >= size
    assert Path("a/log").read_bytes().startswith(sent)


def test_a_large_file_that_is_rewritten_while_it_travels_is_read_again(session, here, relay):
    fill("a", {"model": noise(17 * MIB)})

    def rewrite(exchange):
        fill("a", {"model": os.urandom(17 * MIB)})
        pass_on(exchange)

    relay.on(is_put, rewrite, times=1)
    assert here.push().skipped == []
    here.push()
    assert (stored(session), session.info().pending_uploads) == ({"model": Path("a/model").read_bytes()}, 0)
