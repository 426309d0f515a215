import gzip
import hashlib
import io
import os
import random
import threading
from pathlib import Path

import pytest

from holdall import (
    Attachment,
    Conflict,
    ConnectionFailed,
    File,
    FileChanged,
    InvalidRequest,
    LimitExceeded,
    LocalFileError,
    PartlyUploaded,
)
from tests.client.relay import ALWAYS, cut_request, ends_with, is_put, pass_on

TEXT = b"first line\nsecond line\n"


def test_a_path_is_stored_with_what_was_said_of_it(session):
    Path("notes.md").write_bytes(TEXT)
    stored = session.upload("notes.md", description="Minutes", extra={"team": "ops"})
    record = session.listing().attachments[stored.attachment_id]
    assert (stored.name, stored.mime_type, stored.size) == ("notes.md", "text/markdown", len(TEXT))
    assert stored.sha256 == hashlib.sha256(TEXT).hexdigest()
    assert (record.description, record.extra["team"]) == ("Minutes", "ops")


def pipe_of(data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return os.fdopen(reading, "rb")


def opened_past_a_header(data):
    Path("headed").write_bytes(b"header" + data)
    file = Path("headed").open("rb")  # noqa: SIM115
    file.read(len(b"header"))
    return file


def unzipping(data):
    return gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data)))


@pytest.mark.parametrize("opener", [io.BytesIO, pipe_of, opened_past_a_header, unzipping])
def test_a_file_object_is_read_from_where_it_is_and_left_open(session, opener):
    with opener(TEXT) as file:
        stored = session.upload(file, name="a.txt")
        assert not file.closed
    assert session.read(stored.attachment_id) == TEXT


@pytest.mark.parametrize("data", [b"", bytearray(TEXT), memoryview(TEXT)], ids=["empty", "bytearray", "view"])
def test_bytes_of_any_kind_come_back(session, data):
    assert session.read(session.upload(data, name="a.txt").attachment_id) == bytes(data)


@pytest.mark.parametrize("name", ["über.txt", "填报.pdf", "结果-🚀.txt", 'a"b;c%20.txt', "-rf", "a b .txt"])
def test_a_name_survives_the_round_trip(session, name):
    Path(name).write_bytes(TEXT)
    saved = session.download(session.upload(name).attachment_id, "out/")
    assert (saved, saved.read_bytes()) == (Path("out", name), TEXT)


def test_a_name_that_is_not_unicode_is_still_uploaded(session):
    assert session.upload(TEXT, name=os.fsdecode(b"caf\xe9.txt")).name == "caf\ufffd.txt"


def test_200_small_files_take_few_requests_and_keep_their_order(session, relay):
    files = [File(f"file {number}".encode(), name=f"{number}.txt") for number in range(200)]
    stored = session.upload_many(files)
    assert [each.name for each in stored] == [file.name for file in files]
    assert sum(request.to_api for request in relay.requests) <= 10


@pytest.mark.slow
def test_more_files_than_one_request_takes_are_split(session):
    session.upload(TEXT, name="first.txt")
    stored = session.upload_many(File(TEXT, name=f"{number}.txt") for number in range(1001))
    assert len({each.attachment_id for each in stored}) == 1001
    assert len(session.listing().attachments) == 1002


def test_a_large_file_goes_in_parts_with_its_progress_and_never_with_the_token(session, relay, three_parts):
    seen = []
    stored = session.upload(three_parts, progress=lambda done, total: seen.append((done, total)))
    assert session.read(stored.attachment_id) == three_parts.read_bytes()
    assert relay.parts_sent() == [1, 2, 3]
    assert seen == sorted(seen)
    assert seen[-1] == (stored.size, stored.size)
    assert all(("Authorization" in request.headers) == request.to_api for request in relay.requests)


@pytest.mark.slow
@pytest.mark.parametrize("answer", [pass_on, cut_request], ids=["heard", "lost"])
def test_the_service_is_asked_to_verify_before_the_last_part_is_sent(session, relay, three_parts, answer):
    asked, was_in_time = threading.Event(), []

    def note(exchange):
        answer(exchange)
        asked.set()

    def hold(exchange):
        was_in_time.append(asked.wait(20))
        pass_on(exchange)

    relay.on(ends_with("/complete"), note)
    relay.on(lambda request: request.part == 3, hold)
    assert session.read(session.upload(three_parts).attachment_id) == three_parts.read_bytes()
    assert was_in_time == [True]


@pytest.mark.parametrize("size", [1000, 33 * 2**20], ids=["hashed first", "hashed while sent"])
def test_the_same_bytes_again_are_not_sent(session, relay, size):
    data = random.Random(size).randbytes(size)
    first = session.upload(data, name="a.bin")
    assert relay.parts_sent()
    relay.heal()
    second = session.upload(data, name="b.bin")
    assert relay.parts_sent() == []
    assert (second.sha256, second.name) == (first.sha256, "b.bin")
    assert second.attachment_id != first.attachment_id


def test_a_token_that_may_only_upload_sends_a_very_large_file(session, connect, tenant):
    narrow = connect(tenant.token(scope="upload", session=session.id)).session(session.id)
    assert narrow.upload(bytes(33 * 2**20), name="zeros.bin").size == 33 * 2**20


def after(action):
    def fault(exchange):
        action()
        pass_on(exchange)

    return fault


def test_a_file_that_changes_while_sent_fails_and_leaves_nothing(connect, session, relay, three_parts):
    def overwrite_the_end():
        with three_parts.open("r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(b"edit")

    relay.on(is_put, after(overwrite_the_end))
    with pytest.raises(FileChanged, match=r"three_parts\.bin changed"):
        connect(parallel=1).session(session.id).upload(three_parts)
    info = session.info()
    assert (info.files, info.pending_uploads) == (0, 0)
    assert session.upload(three_parts).sha256 == hashlib.sha256(three_parts.read_bytes()).hexdigest()


def test_a_buffer_that_changes_after_it_was_hashed_fails(session, relay):
    buffer = io.BytesIO(b"hello")
    relay.on(ends_with("/uploads"), after(lambda: (buffer.seek(0), buffer.write(b"j"))))
    with pytest.raises(FileChanged):
        session.upload(buffer, name="a.txt")
    assert session.info().files == 0


def test_one_file_failing_leaves_the_others_stored_and_says_which(session, relay):
    for name in "abc":
        Path(name).write_text(name)
    relay.on(ends_with("/uploads"), after(Path("b").unlink))
    with pytest.raises(PartlyUploaded, match="1 of 3") as raised:
        session.upload_many(["a", "b", "c"])
    assert [type(each) for each in raised.value.results] == [Attachment, LocalFileError, Attachment]
    info = session.info()
    assert (info.files, info.pending_uploads) == (2, 0)


@pytest.mark.parametrize(
    ("source", "error", "cause"),
    [
        ("absent.txt", LocalFileError, "No such file"),
        (".", LocalFileError, "a folder"),
        (os.devnull, LocalFileError, "not a regular file"),
        (b"nameless", InvalidRequest, "name="),
        (File(io.StringIO("text"), name="a"), InvalidRequest, "binary mode"),
        (File(b"", name="a", description="x" * 2000), InvalidRequest, "description"),
    ],
)
def test_a_bad_source_is_refused_before_any_file_is_begun(session, relay, source, error, cause):
    with pytest.raises(error, match=cause):
        session.upload_many([File(TEXT, name="good.txt"), source])
    assert relay.requests == []


def test_a_file_past_a_limit_is_refused_before_any_byte_is_sent(client, relay):
    session = client.create_session(limits={"file_bytes": 10})
    with pytest.raises(LimitExceeded, match="file_bytes") as raised:
        session.upload(TEXT, name="a.txt")
    assert raised.value.code == "limit_exceeded"
    assert relay.parts_sent() == []


def test_a_session_closed_during_an_upload_ends_it(session, client, relay):
    relay.on(is_put, after(client.session(session.id).close))
    with pytest.raises(Conflict):
        session.upload(TEXT, name="a.txt")
    assert session.info().files == 0


def test_files_are_copied_between_sessions_without_passing_the_client(client, session, relay, three_parts):
    originals = session.upload_many([File(TEXT, name="a.txt"), three_parts])
    target = client.create_session()
    relay.heal()
    copies = target.copy_from(session.id, [each.attachment_id for each in originals])
    assert all(request.to_api for request in relay.requests)
    assert [(each.name, each.sha256) for each in copies] == [(each.name, each.sha256) for each in originals]
    assert target.read(copies[0].attachment_id) == TEXT


def test_an_open_file_that_is_rewritten_in_place_is_not_stored(session, three_parts):
    def rewrite(*_):
        with three_parts.open("r+b") as file:
            file.write(b"changed")

    with three_parts.open("rb") as file, pytest.raises(FileChanged):
        session.upload(file, progress=rewrite)
    assert session.info().files == 0


def test_an_unfinished_upload_can_be_found_and_cancelled(session, relay, three_parts):
    relay.on(is_put, cut_request, times=ALWAYS)
    with pytest.raises(ConnectionFailed):
        session.upload(three_parts)
    [pending] = session.pending_uploads()
    assert (pending.name, len(session.upload_status(pending.upload_id).parts)) == ("three_parts.bin", 3)
    session.cancel_upload(pending.upload_id)
    assert (session.pending_uploads(), session.info().pending_bytes) == ([], 0)
