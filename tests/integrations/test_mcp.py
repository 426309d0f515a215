"""The official SDK's client, against the real command."""

import asyncio
import base64
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.server.subscriptions import ResourcesListChanged, ResourceUpdated

from tests.support.samples import PNG
from tests.support.tenants import HttpSession, written

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def connect(session, tenant):
    def connect(scope="read workspace", **options):
        environment = os.environ | {"HOLDALL_TOKEN": tenant.token(scope, session.id)}
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "holdall", "mcp", session.id], env=environment
        )
        return Client(command, read_timeout_seconds=60, **options)

    return connect


async def call(mcp, tool, *, fails=False, **arguments):
    result = await mcp.call_tool(tool, arguments)
    assert result.is_error == fails, result
    assert len(result.content[0].text.encode()) < 30_200
    return result.content[0].text


def test_the_manuals_sample_runs(client, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # The SDK passes on only a few variables, and this one may say which source is under test.
    monkeypatch.setattr("mcp.client.stdio.DEFAULT_INHERITED_ENV_VARS", ["PATH", "PYTHONPATH"])
    page = (Path(__file__).parents[2] / "docs/integrations.md").read_text()
    exec(re.search(r"## MCP\n.*?```python\n(.*?)```", page, re.S)[1], {})


async def test_a_model_works_on_files_and_is_told_its_mistakes(connect, session):
    session.upload(PNG, name="a.png")
    session.files.write("run.sh", b"echo a", executable=True)
    async with connect() as mcp:
        await call(mcp, "write_file", path="d/é ?.txt", text="0 1 2 3 xxx")
        await asyncio.gather(
            *(call(mcp, "edit_file", path="d/é ?.txt", old_text=n, new_text=f"<{n}>") for n in "0123")
        )
        assert await call(mcp, "read_file", path="d/é ?.txt") == "[Version 5, 19 bytes.]\n<0> <1> <2> <3> xxx"
        assert (
            await call(mcp, "search_files", text="XX", ignore_case=True) == "d/é ?.txt:1:<0> <1> <2> <3> xxx"
        )
        assert await call(mcp, "list_files") == "attachments/\nd/\nrun.sh\t6"
        await call(mcp, "edit_file", path="run.sh", old_text="a", new_text="b")
        assert session.files.stat("run.sh").mode & 0o100

        picture, text, _ = sorted((await mcp.list_resources()).resources, key=lambda each: each.name)
        assert base64.b64decode((await mcp.read_resource(picture.uri)).contents[0].blob) == PNG
        assert (await mcp.read_resource(text.uri)).contents[0].text.endswith("xxx")
        assert (
            base64.b64decode((await mcp.call_tool("read_file", {"path": picture.name})).content[0].data)
            == PNG
        )
        with pytest.raises(MCPError, match="begin with"):
            await mcp.read_resource("holdall://other/run.sh")

        for cause, tool, arguments in [
            ("2 times", "edit_file", {"path": text.name, "old_text": "xx", "new_text": ""}),
            ("is not in", "edit_file", {"path": text.name, "old_text": "y", "new_text": ""}),
            ("version", "write_file", {"path": text.name, "text": "", "if_version": 1}),
            ("text: Field required", "write_file", {"path": "a"}),
            ("outside", "read_file", {"path": "../a"}),
            ("folder", "read_file", {"path": "d"}),
            ("absent", "read_file", {"path": "absent"}),
            ("run.sh", "move_file", {"path": text.name, "new_path": "run.sh"}),
            ("empty", "delete_file", {"path": "d"}),
        ]:
            assert cause in await call(mcp, tool, fails=True, **arguments)
        await call(mcp, "move_file", path="d", new_path="e")
        await call(mcp, "delete_file", path="e", recursive=True)
    assert [entry.path for entry in session.files.list()] == ["attachments", "run.sh"]


async def test_a_reader_has_no_write_tools_and_gets_large_results_in_parts(connect, session, tmp_path):
    names = [f"many/{n:04}{'x' * 40}" for n in range(1001)]
    (tmp_path / "w/many").mkdir(parents=True)
    for name in names:
        (tmp_path / "w" / name).write_text("needle")
    long = "a" + "€" * 25_000
    (tmp_path / "w/long").write_bytes(long.encode())
    (tmp_path / "w/zeros").write_bytes(bytes(2**20 + 1))
    session.workspace(tmp_path / "w").push()

    async def parts(tool, **arguments):
        found = [await call(mcp, tool, **arguments)]
        while more := re.search(r"Continue with (offset|page)=(.*?)\.?\]", found[-1]):
            found.append(await call(mcp, tool, **{more[1]: more[2]}, **arguments))
        return found

    async with connect("read") as mcp:
        assert [tool.name for tool in (await mcp.list_tools()).tools] == [
            "list_files",
            "read_file",
            "search_files",
        ]
        with pytest.raises(MCPError, match="The tools are"):
            await mcp.call_tool("write_file", {"path": "a", "text": ""})
        assert "".join(part.partition("\n")[2] for part in await parts("read_file", path="long")) == long
        assert re.findall(r"many/\w+", "\n".join(await parts("list_files", folder="many"))) == names
        assert "More lines match" in await call(mcp, "search_files", text="needle")
        assert "not text" in await call(mcp, "read_file", fails=True, path="zeros")
        first = await mcp.list_resources()
        rest = await mcp.list_resources(cursor=first.next_cursor)
        assert [each.name for each in first.resources + rest.resources] == ["long", "zeros", *names]
        with pytest.raises(MCPError, match="over the limit"):
            await mcp.read_resource(first.resources[1].uri)


async def test_a_client_hears_of_another_writers_changes(connect, session):
    uri = f"holdall://{session.id}/d/a%20b"
    async with (
        connect("read") as mcp,
        mcp.listen(resources_list_changed=True, resource_subscriptions=[uri]) as changes,
        asyncio.timeout(30),
    ):
        session.files.write("d/a b", b"1")
        assert {await anext(changes), await anext(changes)} == {ResourceUpdated(uri), ResourcesListChanged()}
        session.files.write("d/a b", b"2")
        assert await anext(changes) == ResourceUpdated(uri)


@pytest.mark.filterwarnings("ignore:resources/subscribe is removed")
async def test_a_client_of_the_older_protocol_hears_too(connect, session):
    session.files.write("a.txt", b"1")
    heard = asyncio.Queue()
    async with connect("read", mode="legacy", message_handler=heard.put) as mcp, asyncio.timeout(30):
        uri = (await mcp.list_resources()).resources[0].uri
        await mcp.subscribe_resource(uri)
        session.files.delete("a.txt")
        notices = {type(each): each for each in (await heard.get(), await heard.get())}
        assert notices[types.ResourceUpdatedNotification].params.uri == uri
        assert types.ResourceListChangedNotification in notices


@pytest.mark.parametrize("exists", [True, False])
def test_the_command_ends_with_its_input_or_with_one_line(session, exists):
    command = [sys.executable, "-m", "holdall", "mcp", session.id if exists else "absent"]
    ended = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (
        (0, "", 0) if exists else (1, "", 1)
    )


async def test_a_change_leaves_a_file_in_one_encoding(connect, session):
    for name in ("edited.csv", "replaced.csv"):
        session.files.write(name, b"\xe9\r\na\r\n", mime_type="text/csv; charset=iso-8859-1")
    async with connect() as mcp:
        assert (await call(mcp, "read_file", path="edited.csv")).endswith("]\né\r\na\r\n")
        await call(mcp, "edit_file", path="edited.csv", old_text="a", new_text="à\nb")
        await call(mcp, "write_file", path="replaced.csv", text="à")
    assert session.files.read("edited.csv") == b"\xe9\r\n\xe0\r\nb\r\n"
    assert (
        session.files.read("replaced.csv").decode(session.files.stat("replaced.csv").charset or "utf-8")
        == "à"
    )


async def test_a_write_goes_through_a_link(connect, session, tenant):
    HttpSession(tenant, session.id).change(written("a", b"1"), {"path": "link", "link": "a"})
    async with connect() as mcp:
        await call(mcp, "write_file", path="link", text="2")
    assert session.files.read("a") == b"2"


def test_ctrl_c_ends_the_command_while_its_input_is_open(session):
    command = [sys.executable, "-m", "holdall", "mcp", session.id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert server.stdout.readline()
        server.send_signal(signal.SIGINT)
        assert server.wait(20) == -signal.SIGINT
