"""Reading and changing files by path."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.history import SMALL, contents, entries, get, names, now, post, read, stat
from tests.support.samples import noise
from tests.support.tenants import MIB, deleted, ok, refusal, sha256, written


def test_a_folder_lists_its_own_entries_or_everything_in_it(session):
    upload = session.add("brief.txt", b"brief")
    session.change(
        *(written(path, b"x") for path in ("a.txt", "src/b.py", "src/lib/c.py", "src2/d.py")),
        {"path": "empty", "folder": True},
        {"path": "latest", "link": "src/b.py"},
    )
    assert names(session) == ["a.txt", "attachments/", "empty/", "latest", "src/", "src2/"]
    assert names(session, "./src/") == ["src/b.py", "src/lib/"]
    assert names(session, "src", recursive=True, limit=1) == ["src/b.py", "src/lib/", "src/lib/c.py"]
    assert names(session, "empty") == []
    assert read(session, f"attachments/{upload}/brief.txt") == b"brief"
    assert refusal(get(session, "files", folder="sr")) == (404, "path_not_found")
    assert refusal(get(session, "files", folder="a.txt")) == (409, "path_conflict")
    assert refusal(get(session, "files", folder="../a")) == (400, "invalid_path")
    assert refusal(get(session, "files", page="nonsense")) == (400, "bad_request")


def test_later_pages_show_the_first_pages_point(session):
    session.change(*(written(name, b"x") for name in "abc"))
    first = ok(get(session, "files", limit=1))
    session.change(deleted("b"), written("d", b"x"))
    rest = ok(get(session, "files", page=first["next_page"]))
    assert ([each["path"] for each in rest["entries"]], rest["cursor"]) == (["b", "c"], 3)


def test_an_entry_describes_its_version(session):
    change = written("out/data", b"a,b\n", mime_type="text/csv", metadata={"rows": 1}, mtime_ns=5 * 10**9)
    changed = ok(session.try_change(change, params={"describe": True}))
    [entry] = changed["entries"]
    assert entry == entries(session, "out")[0]
    assert entry.items() <= stat(session, "out/data").items()
    assert entry.items() >= {
        "type": "file", "size": 4, "sha256": sha256(b"a,b\n"), "mime_type": "text/csv", "version": 1,
        "modified_at": 5, "node_id": "node", "metadata": {"rows": 1},
    }.items()  # fmt: skip
    assert (stat(session, "out")["type"], stat(session, "")["type"]) == ("folder", "folder")
    session.write("out/data", b"a,b\n", metadata={"rows": 2})
    session.write("out/data", b"c,d\n")
    assert (stat(session, "out/data")["version"], stat(session, "out/data")["metadata"]) == (3, {"rows": 2})
    session.change(deleted("out/data"))
    for path in ("out/data", "out"):
        assert refusal(get(session, "file", path=path, mode="meta")) == (404, "path_not_found")
    assert stat(session, "out/data", deleted=True)["attachment_id"] == entry["attachment_id"]


@pytest.mark.parametrize("size", [100, MIB + 100])
def test_a_read_takes_ranges_and_head(session, size):
    data = noise(size)
    upload = session.upload("résumé #1.bin", data)["attachment_id"]
    ok(post(session, "workspace/copy", source=f"attachments/{upload}/résumé #1.bin", path="a b/c.bin"))
    url = f"{session.path}/files/a b/c.bin"
    assert session.http.get(url).content == data
    part = session.http.get(url, headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, data[10:20])
    head = session.http.head(url, follow_redirects=False)
    assert (head.status_code, head.headers["Content-Length"]) == (200, str(size))
    assert head.headers["ETag"] == f'"{sha256(data)}"'
    assert session.http.head(f"{url}x").status_code == 404
    assert refusal(session.http.get(f"{session.path}/files/a b")) == (409, "path_conflict")


def test_a_read_follows_links_and_a_stat_does_not(session):
    links = {"lib": "v2", "main": "lib/main.py", "loop": "loop", "broken": "nothing"}
    session.change(written("v2/main.py", b"two"), *({"path": path, "link": to} for path, to in links.items()))
    assert read(session, "main") == read(session, "lib/main.py") == b"two"
    assert (stat(session, "main")["target"], stat(session, "main", follow=True)["size"]) == ("lib/main.py", 3)
    for path in ("loop", "broken"):
        assert refusal(get(session, "file", path=path)) == (404, "path_not_found")


def test_the_path_that_a_prompt_gives_a_cited_version_can_be_read(session):
    file_id = session.write("report.md", b"first")
    session.send("See this", [file_id])
    session.write("report.md", b"second")
    assert read(session, f"attachments/{file_id}/v1/report.md") == b"first"


def test_of_writers_at_one_version_one_wins(session):
    session.write("count", b"0")
    with ThreadPoolExecutor(4) as pool:
        answers = list(
            pool.map(lambda n: session.try_change(written("count", b"%d" % n, if_version=1)), range(1, 5))
        )
    assert sorted(each.status_code for each in answers) == [200, 409, 409, 409]


@pytest.mark.parametrize("tunables", [{}, SMALL], ids=["one commit", "several"])
def test_a_folder_is_moved_copied_and_deleted_without_its_bytes(session, stack, adjust, tunables):
    adjust(**tunables)
    files = {"a.sh": b"a", "b.txt": b"b", "lib/c.txt": b"c"}
    session.change(
        *(written(f"src/{path}", data, mode=0o750, mtime_ns=10**9) for path, data in files.items()),
        {"path": "src/empty", "folder": True},
        {"path": "src/run", "link": "a.sh"},
        written("new/b.txt", b"replaced"),
    )
    stored = session.info()["bytes"]
    moved = ok(post(session, "workspace/move", source="src", path="new", key="once"))
    assert (moved["updated"], len(moved["created"]), len(moved["deleted"])) == (["new/b.txt"], 4, 5)
    assert ok(post(session, "workspace/move", source="src", path="new", key="once")) == moved
    assert (stat(session, "new/a.sh")["mode"], stat(session, "new/a.sh")["modified_at"]) == (0o750, 1)
    ok(post(session, "workspace/copy", source="new", path="copy"))
    assert len(ok(post(session, "workspace/delete", path="new"))["deleted"]) == 5
    assert contents(session) == {f"copy/{path}": data for path, data in files.items()}
    assert names(session, "copy") == ["copy/a.sh", "copy/b.txt", "copy/empty/", "copy/lib/", "copy/run"]
    assert (session.info()["bytes"], session.info()["files"]) == (stored, 3)


def test_a_folders_contents_can_be_moved_up_and_a_new_name_gives_a_new_type(session):
    session.change({"path": "project", "folder": True}, written("project/notes.txt", b"# Notes"))
    ok(post(session, "workspace/move", source="project", path="."))
    ok(post(session, "workspace/move", source="notes.txt", path="notes.md"))
    assert [(each["path"], each["mime_type"]) for each in entries(session)] == [("notes.md", "text/markdown")]
    assert [each["ref"]["name"] for each in session.listing()["attachments"].values()] == ["notes.md"]


@pytest.mark.parametrize("tunables", [{}, SMALL], ids=["one commit", "several"])
def test_an_edit_that_cannot_be_done_whole_changes_nothing(session, adjust, tunables):
    adjust(**tunables)
    upload = f"attachments/{session.add('brief.txt', b'brief')}/brief.txt"
    session.change(
        *(written(path, b"x") for path in ("src/a", "src/b", "src/c", "src/z/z", "out/z", "file")),
        {"path": "deep/er/up", "link": "../../file"},
    )
    before = now(session)
    for route, body, expected in [
        ("move", {"source": "src", "path": "out"}, (409, "path_conflict")),
        ("move", {"source": "src", "path": "file"}, (409, "path_conflict")),
        ("move", {"source": "file", "path": "src"}, (409, "path_conflict")),
        ("copy", {"source": "file", "path": "src/a", "overwrite": False}, (409, "path_conflict")),
        ("move", {"source": "file", "path": "other", "if_version": 2}, (409, "version_conflict")),
        ("move", {"source": "src", "path": "src/inner"}, (400, "invalid_path")),
        ("move", {"source": "src", "path": "../up"}, (400, "invalid_path")),
        ("move", {"source": "src", "path": ".holdall"}, (400, "invalid_path")),
        ("move", {"source": "deep/er", "path": "er"}, (400, "invalid_path")),
        ("move", {"source": upload, "path": "brief.txt"}, (400, "invalid_path")),
        ("copy", {"source": "file", "path": upload}, (400, "invalid_path")),
        ("copy", {"source": "missing", "path": "other"}, (404, "path_not_found")),
        ("delete", {"path": "attachments"}, (400, "invalid_path")),
        ("delete", {"path": "/"}, (400, "invalid_path")),
        ("delete", {"path": "src", "recursive": False}, (409, "path_conflict")),
    ]:
        assert refusal(post(session, f"workspace/{route}", **body)) == expected, body
    assert now(session) == before
