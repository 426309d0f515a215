"""deepagents' file tools on a session, with a scripted model."""

import asyncio
import base64
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage

from holdall import AsyncHoldall, Holdall, NotFound
from holdall.integrations.deepagents import HoldallBackend
from tests.client.conftest import relay  # noqa: F401
from tests.client.relay import QUICK
from tests.support.samples import PNG
from tests.support.tenants import HttpSession, written


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def scripted(*calls):
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": str(number)}])
        for number, (name, arguments) in enumerate(calls)
    ]
    return Scripted(messages=iter([*turns, AIMessage("Done.")]))


@pytest.fixture
def backend(session):
    return HoldallBackend(session)


@pytest.fixture
def watched(session, relay, monkeypatch):  # noqa: F811
    """A backend whose requests pass a relay, and that relay."""
    with monkeypatch.context() as environment:
        environment.setenv("HOLDALL_PROXY", relay.environment["HOLDALL_PROXY"])
        client = Holdall(retries=QUICK)
    with client:
        yield HoldallBackend(client.session(session.id)), relay


@pytest.mark.parametrize("in_asyncio", [False, True])
def test_an_agent_uses_every_file_tool(session, backend, in_asyncio):
    session.files.write("src/app.py", b"name = 'old'\n")
    session.files.write("junk.txt", b"junk")
    model = scripted(
        ("ls", {"path": "/"}),
        ("read_file", {"file_path": "/src/app.py"}),
        ("write_file", {"file_path": "/docs/plan.md", "content": "A new plan\n"}),
        ("edit_file", {"file_path": "/src/app.py", "old_string": "old", "new_string": "new"}),
        ("glob", {"pattern": "*.md"}),
        ("grep", {"pattern": "new", "glob": "*.py", "output_mode": "content"}),
        ("read_file", {"file_path": "/absent.txt"}),
        ("delete", {"file_path": "/junk.txt"}),
    )
    agent, task = create_deep_agent(model, backend=backend), {"messages": "Work."}
    state = asyncio.run(agent.ainvoke(task)) if in_asyncio else agent.invoke(task)

    ls, read, _, _, glob, grep, absent, _ = (
        each.text for each in state["messages"] if isinstance(each, ToolMessage)
    )
    assert "/src/" in ls
    assert "name = 'old'" in read
    assert "/docs/plan.md" in glob
    assert "name = 'new'" in grep
    assert "plan" not in grep
    assert "nothing at 'absent.txt'" in absent
    assert session.files.read("docs/plan.md") == b"A new plan\n"
    assert [each.path for each in session.files.list()] == ["docs", "src"]


def test_the_manuals_sample_runs(client, capsys):
    pages = (Path(__file__).parents[2] / "docs/integrations.md").read_text()
    [sample] = [each for each in re.findall(r"```python\n(.*?)```", pages, re.S) if "deepagents" in each]
    exec(sample, {"model": scripted(("write_file", {"file_path": "/plan.md", "content": "A plan"}))})
    assert "A plan" in capsys.readouterr().out


def test_edits_at_once_all_apply(session, backend):
    session.files.write("list.txt", b"a0 a1 a2 a3 a4")
    together = threading.Barrier(5)

    def edit(number):
        together.wait()
        return backend.edit("/list.txt", f"a{number}", f"b{number}").error

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(edit, range(5))) == [None] * 5
    assert session.files.read("list.txt") == b"b0 b1 b2 b3 b4"


def test_a_windows_file_is_read_and_edited_as_a_plain_one(session, backend):
    session.files.write("a.txt", "é\r\none\r\n".encode("utf-16"))
    assert backend.read("/a.txt").file_data["content"] == "é\none\n"
    assert backend.edit("/a.txt", "é\none", "é\n1").occurrences == 1
    assert session.files.read("a.txt") == "é\r\n1\r\n".encode("utf-16")


def test_many_files_go_up_and_down_in_a_few_requests(watched):
    backend, proxy = watched
    files = {f"/d/{n}": b"%d" % n for n in range(200)}
    assert not any(each.error for each in backend.upload_files(list(files.items())))
    assert {each.path: each.content for each in backend.download_files(list(files))} == files
    assert len(proxy.requests) <= 3


def test_glob_and_grep_answer_as_on_a_disk(session, backend, tenant, tmp_path):
    paths = ["a.py", ".b.py", "src/c.py", "src/d.ts", "src/src/e.py", ".ci/f.py", "n1.txt"]
    HttpSession(tenant, session.id).change(*(written(path, b"x\nNeedle\n") for path in paths))
    disk = FilesystemBackend(tmp_path / "disk", virtual_mode=True)
    disk.upload_files([(f"/{path}", b"x\nNeedle\n") for path in paths])

    def found(result):
        return sorted(each["path"] for each in result.matches)

    for glob in ["*.py", "**/*.py", "/*.py", "src/*.py", "*.{py,ts}", "n{1..3}.txt"]:
        for top in ["/", "/src"]:
            expected = found(disk.glob(glob, top))
            assert found(backend.glob(glob, top)) == expected
            assert found(backend.grep("Needle", top, glob)) == expected
    assert backend.grep("needle", "/a.py", "*.py", ignore_case=True).matches == [
        {"path": "/a.py", "line": 2, "text": "Needle"}
    ]
    exact, cut = (backend.grep("Needle", "/", "*.{ts,txt}", max_count=most) for most in (2, 1))
    assert (len(exact.matches), exact.truncated, len(cut.matches), cut.truncated) == (2, False, 1, True)


def test_a_grep_of_5000_files_takes_a_few_requests(session, tenant, watched):
    backend, proxy = watched
    files = [written(f"d{n % 50}/{n}.py", f"value = {n}\n".encode()) for n in range(5000)]
    for start in range(0, 5000, 1000):
        HttpSession(tenant, session.id).change(*files[start : start + 1000])

    assert [each["path"] for each in backend.grep("= 4999", "/").matches] == ["/d49/4999.py"]
    assert len(proxy.requests) <= 4


def test_links_are_followed_and_stay_links(session, backend, tenant):
    links = {"link.txt": "real/a.txt", "folder": "real", "broken": "absent"}
    HttpSession(tenant, session.id).change(
        written("real/a.txt", b"one"), *({"path": path, "link": to} for path, to in links.items())
    )
    backend.write("/link.txt", "two")
    backend.edit("/folder/a.txt", "two", "three")
    assert session.files.read("real/a.txt") == b"three"
    assert [each["path"] for each in backend.ls("/").entries] == [
        "/broken",
        "/folder/",
        "/link.txt",
        "/real/",
    ]
    assert [each["path"] for each in backend.ls("/folder").entries] == ["/real/a.txt"]


def test_bytes_go_up_and_down_with_an_outcome_for_each(backend):
    sent = backend.upload_files([("/d/a.png", PNG), ("/d", b""), ("/../b", b"")])
    assert [each.error for each in sent] == [None, "is_directory", "invalid_path"]
    got = backend.download_files(["/d/a.png", "/d", "/absent"])
    assert [each.content or each.error for each in got] == [PNG, "is_directory", "file_not_found"]
    assert base64.b64decode(backend.read("/d/a.png").file_data["content"]) == PNG


def test_the_model_hears_of_its_mistakes_and_the_caller_of_a_lost_session(session, backend, tenant):
    backend.write("/d/a.txt", "a a")
    assert "2 times" in backend.edit("/d/a.txt", "a", "b").error
    assert "folder" in backend.read("/d").error
    assert "one line" in backend.grep("a\nb").error
    assert "traversal" in backend.glob("../*").error
    assert "surrogates" in backend.write("/b.txt", "\ud800").error
    with Holdall(token=tenant.token("read")) as reader:
        assert "scope" in HoldallBackend(reader.session(session.id)).write("/b.txt", "b").error
    session.delete()
    with pytest.raises(NotFound):
        backend.ls("/")


def test_an_async_session_is_refused_with_what_to_pass(session):
    async def build():
        async with AsyncHoldall() as client:
            HoldallBackend(client.session(session.id))

    with pytest.raises(TypeError, match=r"Holdall\(\)\.session"):
        asyncio.run(build())


def test_a_file_that_is_replaced_does_not_keep_its_old_charset(session, backend):
    session.files.write("a.csv", "é".encode("latin-1"), mime_type="text/csv; charset=iso-8859-1")
    backend.write("/a.csv", "café")
    assert backend.read("/a.csv").file_data["content"] == "café"
