"""Pulling, reading and downloading versions that are stored as blocks."""

import base64
import json
from pathlib import Path

import pytest

from holdall import CorruptDownload, HoldallError, NotFound
from holdall_service.protocol import blocks
from tests.client.relay import ALWAYS, cut_answer, ends_with, expired, is_download, pass_on, reply, rewrite
from tests.support import backstage
from tests.support.patches import BLOCK, by_content, text, write_large
from tests.support.tenants import MIB, HttpSession, eventually

FIRST = text(20 * BLOCK)
SECOND = FIRST[: 9 * BLOCK] + b"inserted" + FIRST[9 * BLOCK :] + b"appended"


@pytest.fixture
def store(tenant, session):
    return lambda data, path="app.log": write_large(HttpSession(tenant, session.id), path, data, by_content)


def fetched_bytes(relay):
    """Fails unless all were from packs."""
    downloads = list(filter(is_download, relay.requests))
    assert all("/blocks/" in each.path for each in downloads)
    ranges = (each.headers["Range"].removeprefix("bytes=").split("-") for each in downloads)
    return sum(int(last) + 1 - int(first) for first, last in ranges)


def test_a_pull_fetches_compressed_blocks_and_then_only_those_that_it_lacks(store, here, relay):
    store(FIRST)
    assert (here.pull().written, Path("a/app.log").read_bytes()) == (["app.log"], FIRST)
    assert (0 < fetched_bytes(relay) < 0.6 * len(FIRST), len(relay.requests)) == (True, 3)
    store(SECOND)
    relay.heal()
    assert (here.pull().written, Path("a/app.log").read_bytes()) == (["app.log"], SECOND)
    assert 0 < fetched_bytes(relay) < 3 * BLOCK


@pytest.mark.slow
def test_reads_downloads_and_prompts_fetch_blocks(store, session, relay):
    store(FIRST)
    file_id = store(SECOND)
    session.send("Read this", attachments=[file_id])
    session.prompt("cited")
    [cited] = Path("cited").rglob("app.log")
    saved = [cited, session.download(file_id, "one"), session.files.download("app.log", "other")]
    assert {session.read(file_id), session.files.read("app.log"), *map(Path.read_bytes, saved)} == {SECOND}
    assert session.read(file_id, version=1) == FIRST
    assert 6 * 0.4 * len(FIRST) < fetched_bytes(relay) < 6 * 0.7 * len(FIRST)


def test_a_range_fetches_only_its_blocks(store, session, relay):
    store(FIRST)
    edge = len(next(by_content(FIRST)))
    for start, stop in [(0, 1), (edge, edge + 1), (edge - 1, edge), (edge - 5, edge + 5), (-7, None), (9, 9)]:
        assert session.files.read("app.log", start=start, stop=stop) == FIRST[start:stop]
    assert 0 < fetched_bytes(relay) < 8 * BLOCK


@pytest.mark.parametrize("fault", [expired, cut_answer(1000), rewrite(lambda body: bytes(len(body)))])
def test_a_pull_outlasts_an_expired_link_a_cut_and_wrong_bytes(store, here, relay, fault):
    store(FIRST)
    relay.on(is_download, fault)
    here.pull()
    assert Path("a/app.log").read_bytes() == FIRST


@pytest.mark.slow
def test_blocks_that_stay_wrong_are_never_written(store, here, session, relay):
    store(FIRST)
    here.pull()
    store(SECOND)
    relay.on(is_download, rewrite(lambda body: bytes(len(body))), times=ALWAYS)
    for call in (here.pull, lambda: session.files.read("app.log", start=5, stop=10)):
        with pytest.raises(CorruptDownload):
            call()
    assert Path("a/app.log").read_bytes() == FIRST


def test_a_local_block_with_the_digest_of_another_gives_no_wrong_bytes(store, here, relay):
    store(FIRST)
    here.pull()
    store(SECOND)
    old, new = (blocks.digest([*by_content(each)][-1]) for each in (FIRST, SECOND))

    def colliding(body):
        table = base64.b64decode(json.loads(body)["table"]).replace(new, old)
        rows = blocks.blocks_in(table)
        rows[-1] = rows[-1]._replace(size=rows[-1].size - len(b"appended"))
        return json.dumps({"table": base64.b64encode(blocks.table_of(rows)).decode()}).encode()

    relay.on(ends_with("/blocks"), rewrite(colliding))
    here.pull()
    assert Path("a/app.log").read_bytes() == SECOND


@pytest.mark.slow
@pytest.mark.parametrize("moment", [ends_with("/blocks"), is_download])
def test_a_purge_midway_is_left_out_of_a_pull_and_fails_a_read(store, here, session, tenant, relay, moment):
    def stored_until_then(path):
        def purge(exchange):
            direct.purge(file_id)
            eventually(lambda: not backstage.stored_bytes(direct, "blocks"))
            pass_on(exchange)

        file_id = store(FIRST, path)
        relay.on(moment, purge)
        return file_id

    direct = HttpSession(tenant, session.id)
    stored_until_then("app.log")
    assert (here.pull().written, Path("a/app.log").exists()) == ([], False)
    with pytest.raises(NotFound):
        session.read(stored_until_then("other.log"))


@pytest.mark.slow
def test_an_interrupted_pull_goes_on_from_where_it_was(store, here, relay):
    store(data := text(20 * MIB))

    def fail_once_some_is_written(exchange):
        eventually(lambda: any(each.stat().st_size > MIB for each in Path("a/.holdall/incoming").iterdir()))
        reply(500)(exchange)

    relay.on(
        lambda each: is_download(each) and each.path.endswith(".2"), fail_once_some_is_written, times=ALWAYS
    )
    with pytest.raises(HoldallError):
        here.pull()
    relay.heal()
    here.pull()
    assert Path("a/app.log").read_bytes() == data
    assert 0 < fetched_bytes(relay) < 0.4 * len(data)
