import json
import time

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support import backstage
from tests.support.tenants import eventually, next_frame, ok, sha256, socket_events


def sequences(events):
    return [event["sequence"] for event in events]


def has_subscription(session):
    return any("connection_id" in item for item in backstage.items(session))


def test_a_socket_is_greeted_and_then_gets_what_happens_next(session):
    session.add("before.txt", b"before")
    with session.socket() as socket:
        greeting = {"session_id": session.id, "status": "connected", "cursor": 1}
        assert next_frame(socket) == {"type": "connection", "data": greeting}
        session.add("after.txt", b"after")
        run = {"session_id": session.id, "events": session.events(after=1), "after": 1, "next_cursor": 2}
        assert next_frame(socket) == {"type": "artifact_created", "data": run}


def test_a_socket_replays_from_its_cursor_while_writes_go_on(session):
    session.add_many([f"{n}.txt" for n in range(8)])
    with session.socket(after=5) as socket:
        session.add("9.txt", b"9")
        assert sequences(socket_events(socket, through=9)) == [6, 7, 8, 9]


@pytest.mark.slow
def test_a_long_replay_arrives_whole_in_frames_that_fit(session):
    session.add_many([f"{n}.txt" for n in range(2100)])
    largest = {"name": "🚀" * 255, "size": 1, "sha256": sha256(b"x"), "extra": {"k": "\u2028" * 1360}}
    session.add("x", b"x")
    ok(session.try_begin(*[largest] * 10))
    with session.socket(after=0) as socket:
        assert sequences(socket_events(socket, through=2111)) == list(range(1, 2112))


def test_frames_of_every_type_chain(session):
    with session.socket() as socket:
        session.add("a.txt", b"a")
        session.http.post(f"{session.path}/close")
        frames = [next_frame(socket) for _ in range(4)]
    assert [each["type"] for each in frames] == [
        "connection",
        "artifact_created",
        "session_closed",
        "archive_ready",
    ]
    assert [(each["data"]["after"], each["data"]["next_cursor"]) for each in frames[1:]] == [
        (0, 1),
        (1, 2),
        (2, 3),
    ]


def test_the_greeting_comes_first_though_the_stream_is_late(session, stack):
    with stack.paused("stream"), session.socket() as socket:
        socket.send('{"type": "ping"}')
        assert [next_frame(socket)["type"] for _ in range(2)] == ["connection", "pong"]


@pytest.mark.parametrize("text", ["not json", "[]", '{"type": "dance"}', '{"type": 1}', "[" * 20_000])
def test_a_bad_frame_gets_an_error_and_the_socket_goes_on(session, text):
    with session.socket() as socket:
        next_frame(socket)
        socket.send(text)
        error = next_frame(socket)
        assert (error["type"], bool(error["data"]["message"])) == ("error", True)
        socket.send(json.dumps({"type": "ping", "data": {"timestamp": 1}}))
        assert abs(next_frame(socket)["data"]["timestamp"] - time.time()) < 60


def test_repeated_stream_records_repeat_no_frame(session, stack):
    pk = f"{backstage.sid_of(session)}#log"
    record = {
        "eventName": "INSERT",
        "dynamodb": {"Keys": {"pk": {"S": pk}, "sk": {"S": "000000000001"}}, "SequenceNumber": "1"},
    }
    with session.socket() as socket:
        for n in range(3):
            session.add(f"{n}.txt", b"%d" % n)
            assert stack.invoke("BroadcastFunction", {"Records": [record] * 2}) == {"batchItemFailures": []}
        session.add("last.txt", b"last")
        assert sequences(socket_events(socket, through=4)) == [1, 2, 3, 4]


def test_a_closed_socket_is_forgotten(session):
    with session.socket() as socket:
        next_frame(socket)
        assert has_subscription(session)
    eventually(lambda: not has_subscription(session))


def test_a_dead_socket_is_forgotten_at_the_next_event(session, stack):
    with session.socket() as socket:
        next_frame(socket)
        stack.wait_idle()
        stack.drop_sockets()
    assert has_subscription(session)
    session.add("a.txt", b"a")
    eventually(lambda: not has_subscription(session))


def test_a_silent_socket_ends_with_its_token(session, stack):
    with session.socket(token=session.tenant.token("read", ttl=30)) as socket:
        next_frame(socket)
        backstage.sweep_in(stack, 31)
        assert next_frame(socket)["data"]["code"] == "token_expired"
        with pytest.raises(ConnectionClosed):
            socket.recv(10)


def test_no_event_follows_a_tokens_expiry(session, adjust):
    with session.socket(token=session.tenant.token("read", ttl=60)) as socket:
        next_frame(socket)
        adjust(now=backstage.ahead_by(60))
        session.add("a.txt", b"a")
        assert next_frame(socket)["data"]["code"] == "token_expired"


def test_a_socket_ends_with_its_session(session):
    with session.socket() as socket:
        next_frame(socket)
        session.http.delete(session.path)
        assert next_frame(socket)["data"]["code"] == "session_not_found"
        with pytest.raises(ConnectionClosed):
            socket.recv(10)


def test_a_socket_that_takes_no_frames_is_given_up_and_does_not_hold_up_erasure(session, stack):
    def refuse(**_):
        raise OSError("the client's buffer is full")

    with session.socket() as socket:
        next_frame(socket)
        with backstage.on_aws_calls(refuse, clients=["gateway"]):
            session.add("a.txt", b"a")
            stack.wait_idle()
            assert not has_subscription(session)
    with session.socket() as socket:
        next_frame(socket)
        with backstage.on_aws_calls(refuse, clients=["gateway"]):
            session.http.delete(session.path)
            stack.wait_idle()
            assert backstage.stored_bytes(session, "objects") == b""
