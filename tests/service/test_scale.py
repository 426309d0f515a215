"""Many writers at once, and costs that do not grow with the session."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import backstage
from tests.support.tenants import socket_events, written

WRITERS, EACH = 32, 25


@pytest.mark.timeout(900)
def test_concurrent_writers_lose_nothing_and_readers_see_each_event_once(session):
    total = WRITERS * EACH

    def write(writer):
        send = session.add if writer % 2 else lambda *file: session.upload(*file)["attachment_id"]
        return [send(f"{writer}-{n}.txt", f"{writer} {n}".encode()) for n in range(EACH)]

    def poll():
        events = []
        while len(events) < total and not all(each.done() and each.exception() for each in writers):
            events += session.poll(after=len(events), wait_seconds=20, limit=100)["events"]
        return events

    with session.socket() as socket, ThreadPoolExecutor(WRITERS + 1) as pool:
        writers = [pool.submit(write, writer) for writer in range(WRITERS)]
        polled = pool.submit(poll)
        try:
            written = [each for writer in writers for each in writer.result()]
        except BaseException:
            session.http.delete(session.path)
            raise
        pushed = socket_events(socket, through=total)
    assert [event["sequence"] for event in pushed] == list(range(1, total + 1))
    assert polled.result() == pushed
    assert sorted(event["attachment_id"] for event in pushed) == sorted(written)
    assert sorted(session.listing()["attachments"]) == sorted(written)
    assert (session.info()["files"], session.info()["pending_uploads"]) == (total, 0)


def test_the_thousandth_upload_costs_what_the_first_does(session, stack):
    def cost_of_an_upload(data):
        with backstage.counted_calls(stack) as calls:
            session.upload("a.txt", data)
        return calls

    first = cost_of_an_upload(b"first")
    for start in (0, 499):
        contents = [b"%d" % n for n in range(start, start + 499)]
        uploads = session.try_begin(*({"name": "b.txt", "size": len(data)} for data in contents)).json()[
            "uploads"
        ]
        for upload, data in zip(uploads, contents, strict=True):
            session.put_all(upload, data)
        session.complete(*uploads)
    assert session.info()["files"] == 999
    assert cost_of_an_upload(b"thousandth") == first
    assert first == {"GetItem": 2, "BatchGetItem": 6, "TransactWriteItems": 2, "GetObject": 1}


def test_a_listing_of_fifty_thousand_files_comes_whole(session, stack):
    with stack.paused("stream"):
        for start in range(0, 50_000, 2000):
            session.change(*(written(f"{n // 100}/{n}.txt", b"") for n in range(start, start + 2000)))
    response = session.http.get(f"/api/uploads/{session.id}")
    assert [each.status_code for each in response.history] == [303]
    assert len(response.json()["attachments"]) == 50_000
    session.http.delete(session.path)
