"""Files that are stored as blocks, in a zip."""

import random

import pytest

from holdall_service.protocol import blocks
from tests.support import backstage
from tests.support.patches import BLOCK, base_of, staged, text, write_large
from tests.support.tenants import MIB, ok
from tests.support.zips import MANIFEST, READERS, check_with, download, entries, shares_sent

SMALL_BLOCK = blocks.LEAST_AVERAGE_BYTES


def write_scattered(session, path, pieces, order):
    """Stores the pieces as blocks, and then a version that has those blocks in this order."""

    def write(data, records):
        upload = staged(session, data, b"".join(records), base_of(session, path)[0])
        session.change({"path": path, "upload_id": upload["upload_id"]})
        return data

    packed = [blocks.deflated(each) for each in pieces]
    write(
        b"".join(pieces), (blocks.RECORD.pack(blocks.NEW, SMALL_BLOCK, len(each)) + each for each in packed)
    )
    return write(
        b"".join(pieces[place] for place in order),
        (blocks.RECORD.pack(blocks.COPY, place, 1) for place in order),
    )


@pytest.mark.slow
def test_thousands_of_scattered_blocks_are_shared_out_and_read_in_few_requests(
    session, stack, adjust, tmp_path
):
    pieces = [text(SMALL_BLOCK, seed) for seed in range(5000)]
    data = write_scattered(session, "app.db", pieces, random.Random(0).sample(range(5000), 5000))
    adjust(uploading_share_bytes=8 * MIB)
    with backstage.counted_calls(stack) as calls, shares_sent(stack) as payloads:
        response = session.http.get(f"{session.path}/download")
    assert entries(session, response)["app.db"] == data
    assert len(response.content) < 0.6 * len(data)
    assert 0 < max(map(len, payloads)) < MIB
    assert calls["GetObject"] <= 200
    (tmp_path / "a.zip").write_bytes(response.content)
    for reader in READERS:
        check_with(reader, tmp_path / "a.zip")


@pytest.mark.parametrize("purged", ["upload", "app.log"])
@pytest.mark.slow
def test_a_cleaned_sessions_archive_with_blocks_is_rebuilt_after_a_purge(tenant, stack, purged):
    session, first = tenant.session(clean_on_close=True), text(20 * BLOCK)
    ids = {"upload": session.add("in.txt", b"in")}
    for path in ("app.log", "other.log"):
        write_large(session, path, first)
        ids[path] = write_large(session, path, first[:BLOCK] + text(BLOCK, path) + first[2 * BLOCK :])
    ok(session.http.post(f"{session.path}/close"))
    stack.wait_idle()
    before = download(session)
    assert before["other.log"] == first[:BLOCK] + text(BLOCK, "other.log") + first[2 * BLOCK :]
    ok(session.purge(ids[purged]), 204)
    stack.wait_idle()
    after = download(session)
    del before[purged if purged in before else f"attachments/{ids[purged]}/in.txt"]
    assert after == before | {MANIFEST: after[MANIFEST]}
    secret = blocks.deflated(text(BLOCK, "app.log"))
    assert (secret in backstage.stored_bytes(session, "closed")) == (purged != "app.log")
