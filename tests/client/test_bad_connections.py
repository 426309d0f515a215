import hashlib
import logging
import signal
import subprocess
import sys
import threading
import time

import pytest

from holdall import ConnectionFailed, Forbidden, Unavailable, UnexpectedAnswer
from tests.client.relay import (
    ALWAYS,
    cut_request,
    ends_with,
    expired,
    is_put,
    lose_answer,
    reply,
    stall,
)
from tests.support.samples import noise


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("fault", [cut_request, lose_answer, reply(503)], ids=["cut", "answer lost", "503"])
@pytest.mark.parametrize(
    "step", [ends_with("/uploads"), is_put, ends_with("/complete")], ids=["begin", "put", "complete"]
)
def test_a_fault_at_any_step_still_gives_one_file(session, relay, step, fault):
    relay.on(step, fault)
    stored = session.upload(b"hello", name="a.txt")
    assert sum(map(step, relay.requests)) == 2
    assert [event.attachment_id for event in session.events()] == [stored.attachment_id]
    assert session.info().pending_uploads == 0


def test_a_lost_answer_neither_doubles_a_session_nor_fails_a_deletion(client, relay):
    relay.on(lambda request: request.method == "POST", lose_answer)
    relay.on(lambda request: request.method == "DELETE", lose_answer)
    session = client.create_session()
    assert [info.session_id for info in client.sessions()] == [session.id]
    session.delete()
    assert list(client.sessions()) == []


def test_only_the_part_that_was_cut_is_sent_again(session, relay, three_parts):
    relay.on(lambda request: request.part == 2, cut_request, times=2)
    assert session.upload(three_parts).sha256 == sha256_of(three_parts)
    assert relay.parts_sent() == [1, 2, 2, 2, 3]


def test_a_part_that_was_acknowledged_but_not_kept_is_sent_again(session, relay, three_parts):
    relay.on(lambda request: request.part == 3, reply(200))
    assert session.upload(three_parts).sha256 == sha256_of(three_parts)
    assert relay.parts_sent() == [1, 2, 3, 3]


def test_urls_that_expire_after_the_first_part_are_renewed_once(connect, session, relay, three_parts):
    def renewals():
        return [each for each in relay.requests if each.method == "GET" and "/uploads/" in each.path]

    relay.on(lambda request: request.part in (2, 3) and not renewals(), expired, times=ALWAYS)
    assert connect(parallel=1).session(session.id).upload(three_parts).sha256 == sha256_of(three_parts)
    assert relay.parts_sent() == [1, 2, 2, 3]


@pytest.mark.parametrize(("fault", "error"), [(cut_request, ConnectionFailed), (expired, Forbidden)])
def test_a_bucket_that_never_takes_the_bytes_fails_clearly_and_frees_the_quota(session, relay, fault, error):
    relay.on(is_put, fault, times=ALWAYS)
    with pytest.raises(error, match=r"127\.0\.0\.1") as raised:
        session.upload(b"hello", name="a.txt")
    assert "Signature" not in str(raised.value)
    assert session.info().pending_uploads == 0


@pytest.fixture
def interrupt(session, relay, environment, three_parts):
    """Stops `holdall upload` by a signal when the bucket has parts 1 and 2."""

    def run(how):
        reached = threading.Event()
        relay.on(lambda request: request.part == 3, stall(reached))
        relay.on(is_put, count_answers := AnswerCounter(), times=2)
        command = [sys.executable, "-m", "holdall", "upload", session.id, three_parts]
        with subprocess.Popen(command, env=environment | relay.environment, stderr=subprocess.PIPE) as child:
            try:
                assert reached.wait(60)
                assert all(count_answers.stored.acquire(timeout=60) for _ in range(2))
            finally:
                child.send_signal(how)
            assert child.communicate(timeout=60)[1].strip() == b""
        relay.heal()
        return child.returncode

    return run


class AnswerCounter:
    def __init__(self):
        self.stored = threading.Semaphore(0)

    def __call__(self, exchange):
        exchange.answer(*exchange.forward())
        self.stored.release()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)], ids=["kill", "ctrl-c"]
)
def test_another_process_resumes_an_upload(session, relay, three_parts, interrupt, tmp_path, how, status):
    assert interrupt(how) == status
    assert session.upload(three_parts).sha256 == sha256_of(three_parts)
    assert relay.parts_sent() == [3]
    assert (session.info().files, session.info().pending_uploads) == (1, 0)
    assert list((tmp_path / "cache/uploads").iterdir()) == []


@pytest.mark.slow
def test_a_file_edited_since_the_kill_starts_over(session, relay, three_parts, interrupt):
    interrupt(signal.SIGKILL)
    with three_parts.open("r+b") as file:
        file.write(b"edit")
    assert session.upload(three_parts).sha256 == sha256_of(three_parts)
    assert relay.parts_sent() == [1, 2, 3]
    assert session.info().pending_uploads == 0


def test_an_upload_works_without_a_place_for_its_note(connect, session, three_parts):
    client = connect(cache_dir=three_parts / "not a folder")
    assert client.session(session.id).upload(three_parts).sha256 == sha256_of(three_parts)


def test_a_busy_service_is_left_alone_for_as_long_as_it_asks(session, relay):
    relay.on(lambda _: True, reply(503, {"detail": "Busy.", "code": "busy"}, {"Retry-After": "1"}))
    started = time.monotonic()
    assert session.info().state == "open"
    assert time.monotonic() - started >= 1


def test_a_service_that_stays_down_gives_its_own_code(session, relay):
    relay.on(lambda _: True, reply(503, {"detail": "Busy.", "code": "busy"}), times=ALWAYS)
    with pytest.raises(Unavailable) as raised:
        session.info()
    assert (raised.value.code, len(relay.requests)) == ("busy", 5)


def test_a_web_page_in_place_of_the_api_is_named_as_such(session, relay):
    relay.on(lambda _: True, reply(200, b"<html>Sign in to the guest network</html>"))
    with pytest.raises(UnexpectedAnswer, match="did not answer as Holdall does"):
        session.info()


def test_a_wait_continued_by_redirect_keeps_the_token(session, relay):
    session.upload(b"hello", name="a.txt")
    relay.on(ends_with("-events"), reply(307, headers={"Location": "?after=0&wait_seconds=1"}))
    assert [event.file_name for event in session.events()] == ["a.txt"]
    assert relay.requests[-1].query == {"after": "0", "wait_seconds": "1"}


def test_an_answer_too_large_for_the_api_is_fetched_without_the_token_and_no_secret_is_logged(
    session, relay, caplog
):
    with caplog.at_level(logging.DEBUG, "httpx"), caplog.at_level(logging.DEBUG, "httpcore"):
        stored = session.upload(noise(6 * 2**20), name="noise.bin")
        assert len(session.meta(stored.attachment_id, inline=True).data_uri) > 8 * 2**20
    assert not relay.requests[-1].to_api
    assert "Authorization" not in relay.requests[-1].headers
    logged = "\n".join(each.getMessage() for each in caplog.records if each.name.startswith("http"))
    assert "PUT" in logged
    assert "Signature" not in logged
