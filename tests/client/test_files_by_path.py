import asyncio
import base64
import io
from pathlib import Path, PurePosixPath

import pytest

from holdall import AsyncHoldall, Conflict, InvalidRequest, LocalFileError, NotFound, UnexpectedAnswer
from tests.client.relay import ALWAYS, cut_answer, ends_with, expired, is_download, reply, rewrite_json
from tests.support.samples import noise

LARGE = noise(2**20 + 1000)


def paths(entries):
    return [entry.path for entry in entries]


def test_a_small_file_is_written_in_one_request_and_read_in_one(session, relay):
    written = session.files.write("a/b", b"\0\1", mime_type="model/x-mine", metadata={"k": 1}, node_id="n")
    assert session.files.read("a/b") == b"\0\1"
    assert len(relay.requests) == 2
    assert (written.mime_type, written.metadata, written.node_id) == ("model/x-mine", {"k": 1}, "n")
    for typed in ("./a/b", "/a/b", "a//b/", PurePosixPath("/a/b")):
        assert session.files.stat(typed) == written
    assert [session.files.read("a/b", start=start, stop=-1) for start in (0, 5)] == [b"\0", b""]


def test_any_legal_name_works(session):
    name = "a b/50% ?x=1&at=0#+%2F 报告.txt"
    session.files.write(name, io.BytesIO(b""))
    assert paths(session.files.list("a b")) == [name]
    assert session.files.read(name) == b""
    assert session.files.download(name) == Path(name.removeprefix("a b/"))


def test_a_bad_path_or_source_is_refused_before_any_request(client, relay):
    files = client.session("s").files
    for call in (
        files.list,
        files.stat,
        files.read,
        files.mkdir,
        files.delete,
        lambda to: files.move("a", to),
    ):
        for path in ("..", "a/../../b", "a\0", "\udcff"):
            with pytest.raises(InvalidRequest, match="cannot be used"):
                call(path)
    for text in ("Hello", "", "long\0" * 5000):
        with pytest.raises(LocalFileError, match="encode") as raised:
            files.write("a", text)
        assert len(raised.value.detail) < 400
    assert relay.requests == []


def test_a_conditional_write_needs_the_version_that_is_there(session):
    Path("local").write_bytes(b"one")
    first = session.files.write("a", "local", if_version=0)
    with pytest.raises(Conflict) as raised:
        session.files.write("a", b"two", if_version=0)
    assert raised.value.paths == ("a",)
    session.files.write("a", b"two", if_version=first.version)
    assert [session.files.read("a", at) for at in (first.sequence, None)] == [b"one", b"two"]


def test_folders_are_made_copied_moved_and_deleted(session):
    files = session.files
    files.write("a/x", b"x")
    assert files.mkdir("a/empty") == files.mkdir("a/empty/")
    with pytest.raises(Conflict, match="a file is there"):
        files.mkdir("a/x")
    with pytest.raises(Conflict, match="a folder"):
        files.read("a")
    files.copy("a", "b")
    with pytest.raises(Conflict):
        files.move("a/x", "b/x", overwrite=False)
    files.move("b/x", "a.txt")
    assert paths(files.list(recursive=True)) == ["a", "a.txt", "a/empty", "a/x", "b", "b/empty"]
    assert "a/x" in files.delete("a").deleted
    with pytest.raises(NotFound):
        files.stat("a/x")


def test_a_listing_has_every_page(session, relay):
    for name in "abc":
        session.files.write(name, b"")

    def one_to_a_page(exchange):
        exchange.path = exchange.path.replace("limit=10000", "limit=1")
        exchange.answer(*exchange.forward())

    relay.heal()
    relay.on(ends_with("/files"), one_to_a_page, times=ALWAYS)
    assert paths(session.files.list()) == ["a", "b", "c"]
    assert len(relay.requests) >= 3


def test_bytes_that_fail_their_hash_are_fetched_again(session, relay):
    session.files.write("a", b"right")
    relay.on(ends_with("/file"), rewrite_json(content=base64.b64encode(b"wrong").decode()))
    assert session.files.read("a") == b"right"


def test_only_the_range_asked_for_is_fetched_from_a_large_file(session, relay):
    session.files.write("big", LARGE)
    relay.heal()
    relay.on(is_download, cut_answer(30))
    relay.on(is_download, expired)
    assert session.files.read("big", start=100, stop=200) == LARGE[100:200]
    ranges = [each.headers["Range"] for each in relay.requests if is_download(each)]
    assert ranges == ["bytes=100-199", "bytes=130-199", "bytes=130-199"]
    for start, stop in [(None, 3), (-3, None), (9, 2), (2**30, None), (0, 2**30)]:
        assert session.files.read("big", start=start, stop=stop) == LARGE[start:stop]
    relay.on(is_download, reply(200, LARGE[:3]), times=ALWAYS)
    with pytest.raises(UnexpectedAnswer):
        session.files.read("big", start=-3)


def test_asyncio_has_the_same_files_and_forks(through_relay):
    async def main():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            await session.files.write("a", b"a")
            return await (await session.fork()).files.read("a")

    assert asyncio.run(main()) == b"a"


def test_a_write_keeps_a_script_executable_and_spares_a_folder(session):
    session.files.write("run.sh", b"one", executable=True)
    assert session.files.write("run.sh", b"two").mode == 0o755
    assert session.files.write("run.sh", b"two", executable=False).mode == 0o644
    session.files.mkdir("out")
    with pytest.raises(Conflict, match="both a file and a folder"):
        session.files.write("out", b"a file")
