import errno
import pickle
import random
import re
import threading
from contextlib import suppress
from pathlib import Path

import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.tests import abstract

from holdall import Edited, Files
from tests.client.folders import fill
from tests.client.relay import ALWAYS, Relay
from tests.support.tenants import HttpSession, written

MIB = 2**20


@pytest.fixture
def fs(client):
    return fsspec.filesystem("holdall")


@pytest.fixture
def top(session):
    return f"holdall://{session.id}"


@pytest.fixture
def answers(client, monkeypatch):
    """The size of each response to the clients that are made from now on."""
    sizes = []

    def measure(exchange):
        status, headers, body = exchange.forward()
        sizes.append(len(body))
        exchange.answer(status, headers, body)

    with Relay() as relay:
        relay.on(lambda _: True, measure, times=ALWAYS)
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HOLDALL_PROXY", relay.environment["HOLDALL_PROXY"])
        yield sizes
        relay.shutdown()


class TestTheContract(
    abstract.AbstractFixtures,
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
):
    @pytest.fixture
    def fs(self, client):
        return fsspec.filesystem("holdall")

    @pytest.fixture
    def fs_path(self, session):
        return session.id


def test_the_manuals_sample_runs(client):
    page = (Path(__file__).parents[2] / "docs/integrations.md").read_text()
    exec(re.search(r"## fsspec\n.*?```python\n(.*?)```", page, re.S)[1], {})


def test_pandas_pyarrow_and_duckdb_read_what_the_others_write(fs, top):
    frame = pd.DataFrame({"shop": ["a", "b"], "total": [3, 4]})
    frame.to_csv(f"{top}/é 1.csv.gz", index=False)
    assert pd.read_csv(f"{top}/é 1.csv.gz").equals(frame)
    pq.write_to_dataset(pa.table(frame), f"{top}/shops", partition_cols=["shop"], filesystem=fs)
    assert list(pd.read_parquet(f"{top}/shops").total) == [3, 4]
    with duckdb.connect() as db:
        db.register_filesystem(fs)
        for factor in (1, 2):
            rows = f"select sum(total)::int * {factor} n from '{top}/shops/*/*.parquet'"
            db.sql(f"copy ({rows}) to '{top}/n.parquet'")
    assert pq.read_table(f"{top}/n.parquet", filesystem=fs).to_pydict() == {"n": [14]}


def test_one_column_of_a_large_parquet_file_fetches_a_small_part(session, top, tmp_path, answers):
    numbers = random.Random(1)
    columns = {f"c{n}": pa.array(memoryview(numbers.randbytes(MIB)).cast("q").tolist()) for n in range(20)}
    pq.write_table(pa.table(columns), tmp_path / "wide", row_group_size=2**16, use_dictionary=False)
    session.files.write("wide.parquet", tmp_path / "wide")

    answers.clear()
    assert pa.array(pd.read_parquet(f"{top}/wide.parquet", columns=["c7"]).c7) == columns["c7"]
    assert MIB < sum(answers) < 2 * MIB

    answers.clear()
    with duckdb.connect() as db:
        db.register_filesystem(fsspec.filesystem("holdall"))
        [(found,)] = db.sql(f"select bit_xor(c7) from '{top}/wide.parquet'").fetchall()
    assert found
    assert MIB < sum(answers) < 2 * MIB

    answers.clear()
    with fsspec.open(f"{top}/wide.parquet") as file:
        assert b"".join(iter(lambda: file.read(8192), b"")) == (tmp_path / "wide").read_bytes()
    assert len(answers) < 25


def test_an_open_file_keeps_its_version(fs, session, top):
    numbers = random.Random(2)
    old = numbers.randbytes(2 * MIB)
    fs.pipe(f"{top}/a", old)
    with fs.open(f"{top}/a") as file:
        assert file.read(10) == old[:10]
        fs.pipe(f"{top}/a", b"new")
        with pickle.loads(pickle.dumps(file)) as twin:
            assert twin.read() == old[10:]
        fs.rm(f"{top}/a")
        for _ in range(12):
            start = file.seek(numbers.choice([file.tell(), numbers.randrange(len(old) + 9)]))
            size = numbers.randrange(300_000)
            assert file.read(size) == old[start : start + size]


def test_files_open_after_a_prune_in_a_fork_and_through_links(fs, session, top, tmp_path):
    (tmp_path / "w/d").mkdir(parents=True)
    (tmp_path / "w/d/a").write_text("one")
    (tmp_path / "w/link").symlink_to("d/a")
    (tmp_path / "w/folder").symlink_to("d")
    session.workspace(tmp_path / "w").push()
    session.upload(b"up", name="u.txt")
    for text in (b"1", b"2"):
        fs.pipe(f"{top}/b", text)
    session.prune(keep_versions=1)
    for name in (session.id, session.fork().id):
        read = {each.partition("/")[2]: fs.read_text(each) for each in fs.find(name)}
        assert sorted(read.values()) == ["2", "one", "one", "up"]
    assert fs.ls(f"{top}/folder", detail=False) == [f"{session.id}/folder/a"]


@pytest.mark.parametrize("mode", ["wb", "w", "ab"])
@pytest.mark.parametrize("opener", ["fs", "fsspec"])
def test_a_failed_write_leaves_the_old_file(fs, session, top, mode, opener, caplog):
    def fail():
        with {"fs": fs, "fsspec": fsspec}[opener].open(f"{top}/a", mode) as file:
            file.write(b"half" if "b" in mode else "half")
            file.flush()
            raise KeyError

    fs.pipe(f"{top}/a", b"old")
    with pytest.raises(KeyError):
        fail()
    assert session.files.read("a") == b"old"
    assert "was not stored" in caplog.text


@pytest.mark.parametrize("name", ["a.gz", "a.zip", "a.txt"])
def test_a_compressed_file_is_stored_whole_or_not_at_all(fs, top, name):
    with fs.open(f"{top}/{name}", "w", compression="infer") as file:
        file.write("whole")
    with suppress(KeyError), fs.open(f"{top}/{name}", "wb", compression="infer") as file:
        file.write(b"half")
        raise KeyError
    assert fs.read_text(f"{top}/{name}", compression="infer") == "whole"


def test_a_copy_to_a_missing_session_fails(fs, top):
    fs.pipe(f"{top}/d/a", b"a")
    with pytest.raises(FileNotFoundError, match="absent"):
        fs.copy(f"{top}/d", "absent/d", recursive=True)


def test_a_failure_in_pandas_or_duckdb_leaves_the_old_file(fs, session, top):
    class Unprintable:
        def __str__(self):
            raise KeyError

    fs.pipe(f"{top}/a.csv", b"old")
    with pytest.raises(KeyError):
        pd.DataFrame({"a": [1, 2, Unprintable()]}).to_csv(f"{top}/a.csv", chunksize=1)
    assert session.files.read("a.csv") == b"old"
    with duckdb.connect() as db:
        db.register_filesystem(fs)
        rows = "select if(range < 300000, range, error('no')) from range(400000)"
        for name in ("a.csv", "new.csv"):
            with pytest.raises(duckdb.Error):
                db.sql(f"copy ({rows}) to '{top}/{name}'")
    assert fs.cat(f"{top}/*") == {f"{session.id}/a.csv": b"old"}


def test_a_file_is_stored_only_when_closed_or_committed(fs, top):
    fs.open(f"{top}/dropped", "wb").write(b"half")
    with fs.transaction:
        fs.write_text(f"{top}/later", "whole")
        assert fs.ls(top) == []
    try:
        raise KeyError
    except KeyError:
        fs.write_text(f"{top}/report", "whole")
    assert list(fs.cat(f"{top}/*").values()) == [b"whole", b"whole"]


@pytest.mark.parametrize("mode", ["ab", "xb"])
def test_the_second_of_two_writers_is_told(fs, top, mode):
    if mode == "ab":
        fs.pipe(f"{top}/a", b"0")
    first, second = fs.open(f"{top}/a", mode), fs.open(f"{top}/a", mode)
    first.write(b"1")
    second.write(b"2")
    first.close()
    with pytest.raises(FileExistsError):
        second.close()
    assert fs.cat(f"{top}/a") == (b"01" if mode == "ab" else b"1")


def test_moves_and_deletions(fs, client, session, top):
    other = client.create_session()
    fs.pipe({f"{top}/d/e/a": b"a", f"{top}/d/b": b"b"})
    fs.mv(f"{top}/d", f"{top}/moved", recursive=True)
    fs.mv(f"{top}/moved/b", top)
    fs.mv(f"{top}/b", f"{other.id}/b")
    assert fs.find("holdall://") == sorted([f"{session.id}/moved/e/a", f"{other.id}/b"])
    with pytest.raises(OSError, match="moved"):
        fs.rm(f"{top}/moved")
    fs.rm(f"{top}/moved/**", recursive=True)
    assert fs.ls(top) == []


def test_refusals_name_the_cause_and_never_the_token(fs, tenant, session, top):
    fs.pipe(f"{top}/a", b"a")
    token = tenant.token("read")
    reader = fsspec.filesystem("holdall", token=token)
    with pytest.raises(PermissionError) as refused:
        reader.write_text(f"{top}/a", "b")
    with reader.open(f"{top}/a") as file:
        shown = [
            reader,
            file,
            file.details,
            reader.client,
            refused.value,
            fsspec.open(f"{top}/a", token=token),
        ]
        assert token not in repr(shown)
    with pytest.raises(PermissionError):
        fsspec.filesystem("holdall", token=tenant.token(ttl=-600)).exists(f"{top}/a")
    with pytest.raises(TypeError):
        fs.pipe(f"{top}/a", __file__)
    with pytest.raises(OSError, match="outside"):
        fs.cat(f"{top}/../a")
    assert not fs.exists("holdall://absent")
    assert not fs.exists(f"{top}/a/b")


def test_an_ordinary_exit_keeps_what_was_written(fs, top):
    def rows():
        with fsspec.open(f"{top}/rows.txt", "w") as file:
            file.write("row")
            yield

    def main():
        with fsspec.open(f"{top}/done.txt", "w") as file:
            file.write("done")
            raise SystemExit(0)

    next(started := rows())
    started.close()
    with pytest.raises(SystemExit):
        main()
    assert (fs.cat(f"{top}/rows.txt"), fs.cat(f"{top}/done.txt")) == (b"row", b"done")


@pytest.mark.parametrize(
    ("old", "new", "options", "left"),
    [
        ("**/*.csv", "out/", {}, {"out/a.csv": b"a", "out/e/b.csv": b"b"}),
        ("d/*.csv", "d/", {}, {"d/a.csv": b"a", "d/e/b.csv": b"b"}),
        ("d/*", "d/new/", {"recursive": True}, {"d/new/a.csv": b"a", "d/new/e/b.csv": b"b"}),
        ("d/*", "out/", {"recursive": True, "maxdepth": 1}, {"out/a.csv": b"a", "d/e/b.csv": b"b"}),
    ],
)
def test_a_move_deletes_only_what_it_has_copied(fs, top, old, new, options, left):
    fs.pipe({f"{top}/d/a.csv": b"a", f"{top}/d/e/b.csv": b"b"})
    fs.mv(f"{top}/{old}", f"{top}/{new}", **options)
    assert {each.partition("/")[2]: fs.cat_file(each) for each in fs.find(top)} == left


def test_a_folder_moves_to_another_session_and_leaves_nothing(fs, client, top):
    other = client.create_session()
    fs.pipe(f"{top}/d/e/a", b"a")
    fs.mkdir(f"{top}/d/empty")
    with pytest.raises(IsADirectoryError):
        fs.mv(f"{top}/d", f"{other.id}/d")
    with suppress(KeyError), fs.transaction:
        fs.mv(f"{top}/d", f"{other.id}/d", recursive=True)
        raise KeyError
    assert fs.ls(top) == []
    assert [each.path for each in other.files.list("d", recursive=True)] == ["d/e", "d/e/a", "d/empty"]


def test_a_failed_transaction_stores_nothing_however_it_was_written(fs, top):
    with suppress(KeyError), fs.transaction:
        fs.write_bytes(f"{top}/piped", b"a")
        fs.put(__file__, f"{top}/put")
        raise KeyError
    assert fs.ls(top) == []
    with fs.transaction:
        fs.write_bytes(f"{top}/piped", b"a")
        fs.put(__file__, f"{top}/put")
    assert list(fs.cat(f"{top}/*").values()) == [b"a", Path(__file__).read_bytes()]


@pytest.mark.parametrize("action", ["copy", "append", "pipe"])
def test_a_link_stands_for_its_file(fs, session, tenant, top, action):
    HttpSession(tenant, session.id).change(
        written("a", b"1"), written("d/a", b"other"), {"path": "link", "link": "a"}
    )
    if action == "copy":
        fs.copy(f"{top}/link", f"{top}/d/copy")
        assert fs.cat(f"{top}/d/copy") == b"1"
        return
    if action == "pipe":
        fs.pipe(f"{top}/link", b"12")
    else:
        with fs.open(f"{top}/link", "ab") as file:
            file.write(b"2")
    assert session.files.read("a") == b"12"


@pytest.mark.parametrize("opener", ["fs", "fsspec"])
def test_a_file_that_is_closed_by_hand_after_an_error_is_stored(fs, top, opener):
    file = fs.open(f"{top}/log", "w") if opener == "fs" else fsspec.open(f"{top}/log", "w").open()
    try:
        raise KeyError
    except KeyError:
        file.write("It failed.")
        file.close()
    assert fs.cat(f"{top}/log") == b"It failed."


@pytest.mark.parametrize("action", ["rm", "mv", "copy"])
def test_an_edit_that_another_writer_overtook_is_an_error(fs, top, action, monkeypatch):
    fs.pipe(f"{top}/d/a", b"a")
    partly = Edited(previous=0, cursor=1, created=[], updated=[], deleted=[], conflicts=["d/a"])
    for method in ("delete", "move", "copy"):
        monkeypatch.setattr(Files, method, lambda *_, **__: partly)
    with pytest.raises(OSError, match=r"Another writer.*d/a"):
        getattr(fs, action)(f"{top}/d", *[f"{top}/e"] * (action != "rm"), recursive=True)


def test_many_files_take_a_few_requests(client, top, tmp_path, answers):
    fs, other = fsspec.filesystem("holdall"), client.create_session().id
    wanted = {f"d{n % 20}/{n}.txt": b"%d" % n for n in range(300)}
    fill(tmp_path / "in", wanted)
    (tmp_path / "in/empty").mkdir()
    calls = [
        lambda: fs.put(str(tmp_path / "in"), f"{top}/a", recursive=True),
        lambda: fs.copy(f"{top}/a", f"{top}/b", recursive=True),
        lambda: fs.copy(f"{top}/b", f"{other}/c", recursive=True),
        lambda: fs.get(f"{other}/c", str(tmp_path / "out"), recursive=True),
        lambda: fs.get(f"{other}/c/*/*.txt", str(tmp_path / "globbed")),
        lambda: fs.pipe({f"{top}/e/{path}": data for path, data in wanted.items()}),
        lambda: fs.copy(f"{top}/e/*/*.txt", f"{top}/f/"),
        lambda: fs.mv(f"{top}/f/*/*.txt", f"{top}/g/"),
        lambda: fs.rm(f"{top}/e/*/*.txt"),
        lambda: fs.cat(f"{top}/[efg]/*/*.txt"),
    ]
    for call in calls:
        answers.clear()
        result = call()
        assert len(answers) <= 12
    assert {name.split("/", 2)[2]: data for name, data in result.items()} == wanted
    for folder in ("out", "globbed"):
        assert {path: (tmp_path / folder / path).read_bytes() for path in wanted} == wanted
    assert (tmp_path / "out/empty").is_dir()


@pytest.mark.parametrize("pattern", ["d/*", "d/**"])
def test_a_pattern_moves_into_a_linked_folder_as_into_a_real_one(fs, session, tenant, top, pattern):
    HttpSession(tenant, session.id).change({"path": "real", "folder": True}, {"path": "link", "link": "real"})
    for target in ("link", "plain"):
        fs.pipe(f"{top}/d/e/a", b"a")
        fs.mv(f"{top}/{pattern}", f"{top}/{target}/", recursive=True)
    linked, plain = (session.files.list(each, recursive=True) for each in ("real", "plain"))
    assert [each.path.replace("real", "plain") for each in linked] == [each.path for each in plain] != []
    assert session.files.stat("link").type == "link"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_folder_in_a_list_of_pairs_moves_with_what_it_holds(fs, client, session, elsewhere):
    to = client.create_session().id if elsewhere else session.id
    fs.pipe({f"{session.id}/d/e/a": b"a", f"{session.id}/b": b"b"})
    fs.mv([f"{session.id}/d", f"{session.id}/b"], [f"{to}/n", f"{to}/c"], recursive=True)
    assert fs.cat(fs.find("holdall://")) == {f"{to}/c": b"b", f"{to}/n/e/a": b"a"}
    assert not fs.exists(f"{session.id}/d")


def test_a_missing_file_among_many_is_raised_returned_or_omitted(fs, session, top):
    fs.pipe(f"{top}/a", b"a")
    paths = [f"{session.id}/a", f"{session.id}/b", "absent/c"]
    with pytest.raises(FileNotFoundError):
        fs.cat(paths)
    assert fs.cat(paths, on_error="omit") == {paths[0]: b"a"}
    returned = fs.cat(paths, on_error="return")
    assert [type(returned[each]) for each in paths] == [bytes, FileNotFoundError, FileNotFoundError]


@pytest.fixture
def linked(session, tenant):
    links = {"folder": "real", "file": "real/a"}
    HttpSession(tenant, session.id).change(
        written("real/a", b"a"),
        written("b", b"b"),
        *({"path": path, "link": to} for path, to in links.items()),
    )
    return session.files


def test_a_move_onto_itself_through_a_link_deletes_nothing(fs, top, linked):
    fs.mv(f"{top}/folder/*", f"{top}/real/")
    assert linked.read("real/a") == b"a"


@pytest.mark.parametrize("action", ["move", "move away", "delete"])
def test_what_a_linked_folder_holds_stays_when_the_link_goes(fs, client, top, linked, action):
    if action == "delete":
        fs.rm(f"{top}/folder", recursive=True, maxdepth=1)
    else:
        target = f"{top if action == 'move' else client.create_session().id}/"
        fs.mv([f"{top}/fold*"], target + "out", recursive=True)
    assert "folder" not in [each.path for each in linked.list()]
    assert linked.read("real/a") == b"a"


@pytest.mark.parametrize("recursive", [False, True])
def test_a_copy_goes_through_a_link_at_its_target(fs, top, linked, recursive):
    fs.copy(f"{top}/b", f"{top}/file", recursive=recursive)
    assert (linked.stat("file").type, linked.read("real/a")) == ("link", b"b")


@pytest.mark.parametrize(("old", "new"), [(["a", "d/a"], "out/"), (["a", "d/a"], ["d/a", "a"]), ("*", "d")])
def test_a_move_that_would_overwrite_one_of_its_own_files_is_refused(fs, session, top, old, new):
    def under_top(paths):
        return f"{top}/{paths}" if isinstance(paths, str) else list(map(under_top, paths))

    fs.pipe({f"{top}/a": b"1", f"{top}/d/a": b"2"})
    with pytest.raises(OSError, match="Nothing was moved"):
        fs.mv(under_top(old), under_top(new), recursive=True)
    assert fs.cat(fs.find(top)) == {f"{session.id}/a": b"1", f"{session.id}/d/a": b"2"}


def test_a_move_to_another_session_keeps_what_was_written_meanwhile(fs, client, session, top, monkeypatch):
    def overtaken(files, sources):
        session.files.write("a", b"newer")
        return write_many(files, sources)

    write_many = Files.write_many
    fs.pipe(f"{top}/a", b"old")
    monkeypatch.setattr(Files, "write_many", overtaken)
    with pytest.raises(FileExistsError):
        fs.mv(f"{top}/a", f"{client.create_session().id}/a")
    assert session.files.read("a") == b"newer"


def test_errors_are_of_the_kinds_that_a_disk_raises(fs, session, top, tmp_path):
    fs.pipe({f"{top}/[d]/a": b"a", f"{top}/d/a": b"a"})
    assert type(fs.cat(f"{top}/*", on_error="return")[f"{session.id}/[d]"]) is IsADirectoryError
    assert fs.get_mapper(top).get("d") is None
    with pytest.raises(FileNotFoundError):
        fs.put(str(tmp_path / "absent"), f"{top}/b")
    with pytest.raises(OSError, match="not empty") as refused:
        fs.rmdir(f"{top}/d")
    assert refused.value.errno == errno.ENOTEMPTY
    session.close()
    with pytest.raises(PermissionError):
        fs.pipe(f"{top}/b", b"b")


def test_a_file_is_not_put_inside_a_local_folder_that_has_its_name(fs, top, tmp_path):
    fs.pipe(f"{top}/d/a", b"new")
    fill(tmp_path / "out", {"a/a": b"mine"})
    with pytest.raises(IsADirectoryError):
        fs.get(f"{top}/d/", str(tmp_path / "out"), recursive=True)
    with pytest.raises(IsADirectoryError):
        fs.get_file(f"{top}/d/a", str(tmp_path / "out/a"))
    assert (tmp_path / "out/a/a").read_bytes() == b"mine"


@pytest.mark.parametrize(("method", "total"), [("get", 1), ("put", 1), ("get_file", 3), ("put_file", 3)])
def test_a_callback_counts_only_what_has_arrived(fs, top, tmp_path, method, total):
    fs.pipe(f"{top}/a", b"abc")
    fill(tmp_path, {"a": b"abc"})
    old, new = (top, tmp_path) if "get" in method else (tmp_path, top)
    with pytest.raises(FileNotFoundError):
        getattr(fs, method)(f"{old}/absent", f"{new}/b", callback=(callback := fsspec.Callback()))
    assert callback.value == 0
    getattr(fs, method)(f"{old}/a", f"{new}/b", callback=callback)
    assert (callback.value, callback.size) == (total, total)


def paths_in(session):
    return [each.path for each in session.files.list("", True)]


@pytest.mark.parametrize("options", [{}, {"recursive": True, "maxdepth": 5}])
def test_a_removal_of_several_edits_outlasts_its_emptied_folders(fs, top, session, options):
    session.files.write_many({f"d/{n:03}/{name}": b"" for n in range(143) for name in "abcdef"})
    fs.rm(f"{top}/d/**", **options)
    assert paths_in(session) == []


def test_long_names_outside_ascii_do_not_multiply_edits(fs, top, session):
    session.files.write_many({f"d/{'é' * 100}{n}": b"" for n in range(200)})
    fs.mv(f"{top}/d/*", f"{top}/e/")
    assert [each.type for each in session.history()] == ["move", "push"]


def test_lists_and_many_folders_take_a_few_requests(session, top, tmp_path, answers):
    session.files.write_many({f"a/{n}/file": b"%d" % n for n in range(40)})
    fs = fsspec.filesystem("holdall")

    def within(folder):
        return [f"{top}/{folder}/{n}/file" for n in range(40)]

    for call in [
        lambda: fs.copy(f"{top}/a/*", f"{top}/b/", recursive=True),
        lambda: fs.mv(f"{top}/b/*", f"{top}/c/", recursive=True),
        lambda: fs.copy(within("c"), within("d")),
        lambda: fs.mv(within("d"), within("e")),
        lambda: fs.get(within("e"), [str(tmp_path / str(n)) for n in range(40)]),
        lambda: fs.rm(f"{top}/[ac]/*", recursive=True, maxdepth=5),
    ]:
        answers.clear()
        call()
        assert len(answers) < 15
    assert [each.path for each in session.files.list()] == ["e"]
    assert (tmp_path / "39").read_bytes() == b"39"


def test_a_folder_that_a_pattern_matches_keeps_its_links(fs, top, session, tenant):
    session.files.write_many({"d/e/a": b"a"})
    links = {"d/e/link": "a", "d/e/broken": "absent", "d/broken": "absent"}
    HttpSession(tenant, session.id).change(*({"path": path, "link": to} for path, to in links.items()))
    with pytest.raises(FileNotFoundError):
        fs.copy(f"{top}/d/*", f"{top}/x/", recursive=True, on_error="raise")
    fs.copy(f"{top}/d/*", f"{top}/x/", recursive=True)
    copied = {each.path: each.target for each in session.files.list("x", True)}
    assert copied == {"x/e": None, "x/e/a": None, "x/e/broken": "absent", "x/e/link": "a"}


@pytest.mark.parametrize("method", ["copy", "mv"])
def test_a_file_in_the_way_stops_the_whole_call(fs, top, session, method):
    session.files.write_many({"d/a": b"", "d/e/b": b"", "d/f/c": b"", "x/f": b""})
    before = paths_in(session)
    for old, new in [
        (f"{top}/d/*", f"{top}/x/"),
        ([f"{top}/d/a", f"{top}/d/e", f"{top}/d/f"], [f"{top}/x/a", f"{top}/x/e", f"{top}/x/f"]),
    ]:
        with pytest.raises(OSError, match="x/f"):
            getattr(fs, method)(old, new, recursive=True)
        assert paths_in(session) == before


def test_a_file_that_is_named_through_a_moved_link_moves_too(fs, top, session, tenant):
    session.files.write("real/a", b"a")
    session.files.mkdir("real")
    HttpSession(tenant, session.id).change({"path": "link", "link": "real"})
    fs.mv([f"{top}/link/a", f"{top}/link"], [f"{top}/b", f"{top}/renamed"])
    assert session.files.read("b") == b"a"
    assert session.files.stat("renamed").target == "real"
