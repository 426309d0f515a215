"""Many writers at once, and costs that do not grow with the session."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from holdall_service.operations.store import index_job
from tests.support import backstage
from tests.support.tenants import ok, sha256, socket_events, written

MOST_CALLS = {
    "meta": Counter(GetItem=1, BatchGetItem=2),
    "stream": Counter(GetItem=1, BatchGetItem=2),
    "poll": Counter(GetItem=1, Query=1),
    "begin": Counter(GetItem=1, BatchGetItem=2, TransactWriteItems=1),
    "complete": Counter(GetItem=1, BatchGetItem=5, GetObject=1, TransactWriteItems=1),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("writer_count", "files_each"), [(6, 3), pytest.param(32, 25, marks=pytest.mark.slow)]
)
def test_concurrent_writers_lose_nothing_and_readers_see_each_event_once(session, writer_count, files_each):
    total = writer_count * files_each

    def write(writer):
        send = session.add if writer % 2 else lambda *file: session.upload(*file)["attachment_id"]
        return [send(f"{writer}-{n}.txt", f"{writer} {n}".encode()) for n in range(files_each)]

    def poll():
        events = []
        while len(events) < total and not all(each.done() and each.exception() for each in writers):
            events += session.poll(after=len(events), wait_seconds=20, limit=100)["events"]
        return events

    with session.socket() as socket, ThreadPoolExecutor(writer_count + 1) as pool:
        writers = [pool.submit(write, writer) for writer in range(writer_count)]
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


@pytest.mark.parametrize("batch", [25, pytest.param(499, marks=pytest.mark.slow)])
def test_a_later_upload_costs_no_more_than_the_first(session, stack, batch):
    def cost_of_an_upload(data):
        with backstage.counted_calls(stack) as calls:
            session.upload("a.txt", data)
        return calls

    first = cost_of_an_upload(b"first")
    for start in (0, batch):
        contents = [b"%d" % n for n in range(start, start + batch)]
        uploads = session.try_begin(*({"name": "b.txt", "size": len(data)} for data in contents)).json()[
            "uploads"
        ]
        for upload, data in zip(uploads, contents, strict=True):
            session.put_all(upload, data)
        session.complete(*uploads)
    assert session.info()["files"] == 1 + 2 * batch
    assert cost_of_an_upload(b"later") <= first
    assert first <= Counter(GetItem=2, BatchGetItem=6, TransactWriteItems=2, GetObject=1)


def costs_of_the_common_calls(session, stack):
    file_id, costs = session.add("a.txt", b"a %d" % session.info()["files"]), {}

    def count(name, call):
        with backstage.counted_calls(stack) as costs[name]:
            return call()

    data, last = b"b %d" % session.info()["files"], session.info()["last_sequence"]
    count("meta", lambda: ok(session.get(file_id, inline=False)))
    count("stream", lambda: session.read(file_id))
    count("poll", lambda: session.poll(after=last - 1))
    upload = count("begin", lambda: session.begin("b.txt", data, sha256=sha256(data)))
    session.put_all(upload, data)
    count("complete", lambda: session.complete(upload))
    return costs


@pytest.mark.slow
def test_fifty_thousand_files_cost_the_common_calls_nothing_and_are_listed_whole(session, stack):
    session.add_many([f"{n}.txt" for n in range(10)])
    at_ten = costs_of_the_common_calls(session, stack)
    with stack.paused("async"):
        for start in range(12, 50_012, 2000):
            session.change(*(written(f"{n // 100}/{n}.txt", b"") for n in range(start, start + 2000)))
    stack.wait_idle()
    for name, calls in costs_of_the_common_calls(session, stack).items():
        assert calls <= at_ten[name] <= MOST_CALLS[name], name
    response = session.http.get(f"/api/uploads/{session.id}", headers={"Accept-Encoding": "identity"})
    assert [each.status_code for each in response.history] == [303]
    assert len(response.json()["attachments"]) == 50_014
    session.http.delete(session.path)


def test_a_bulk_push_is_folded_once_and_not_again_and_again(session, stack, adjust, monkeypatch):
    stack.wait_idle()
    adjust(unfolded_entries=2)
    batches = [[written(f"{batch}/{n}", b"") for n in range(3)] for batch in range(8)]

    def next_commit(_seconds):
        if batches:
            session.change(*batches.pop())

    monkeypatch.setattr(index_job, "time", SimpleNamespace(sleep=next_commit))
    next_commit(0)
    stack.wait_idle()
    # One bundle holds the empty file, and the other is the fold.
    assert (batches, len(backstage.objects(session, "bundles"))) == ([], 2)
