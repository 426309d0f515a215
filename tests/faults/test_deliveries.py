"""Sockets and EventBridge under faults, and events from AWS that come late, twice or out of order."""

import json
import random
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from holdall_infra.local.calls import Reply
from holdall_infra.local.socket_api import SocketApi
from tests.faults.injection import Strike, intercepting, torn
from tests.faults.trials import survives_every_fault
from tests.support.samples import PNG, noise
from tests.support.tenants import eventually, next_frame, socket_events


def sequences(events):
    return [event["sequence"] for event in events]


def heard(socket, *, through):
    """Reads frames as our clients do: one may be repeated after a crash, but none may be skipped."""
    cursor, events = 0, []
    while cursor < through:
        frame = next_frame(socket, timeout=10)
        if "events" in frame["data"]:
            assert frame["data"]["after"] <= cursor, "a frame was skipped"
            events += [event for event in frame["data"]["events"] if event["sequence"] > cursor]
            cursor = events[-1]["sequence"]
    return events


def announced(world, session):
    details = [each["detail"] for each in list(world.stack.triggers.bus)]
    return {each["next_cursor"] for each in details if each["session_id"] == session.session.id}


@contextmanager
def held_back(stack, *functions):
    """Collects what these functions would have been given."""
    held = []

    def holding(function):
        def hold(event, _):
            singles = [{"Records": [each]} for each in event["Records"]] if "Records" in event else [event]
            held.extend((function, each) for each in singles)
            return {"batchItemFailures": []}

        return hold

    stack.deliver_queues()
    with patch.dict(stack.functions.handlers, {each: holding(each) for each in functions}):
        yield held
        stack.deliver_queues()


@pytest.fixture
def short_leases(world, adjust):
    """A killed sender holds its connection until its lease ends."""
    adjust(socket_lease_seconds=0.3)


def test_delivery_to_a_socket_and_to_eventbridge(world, short_leases):
    def socket_delivery(world):
        session = world.session()
        with session.session.socket() as socket:
            next_frame(socket)
            yield
            with world.stack.paused("stream"):
                session.push({"a.png": PNG})
                session.message("Hello")
            assert heard(socket, through=2) == session.session.events("events")
            eventually(lambda: announced(world, session) == {1, 2}, seconds=10)
        yield

    survives_every_fault(world, socket_delivery, only_in="BroadcastFunction")


def test_a_message_sent_by_socket(world, no_broadcasts, short_leases):
    def socket_message(world):
        session = world.session()
        context = {"connectionId": f"{session.session.id}="}
        query = {"token": world.tenant.token(), "session_id": session.session.id}
        frame = json.dumps({"type": "human_input", "data": {"input": "Hello", "idempotency_key": "once"}})
        connect = {"requestContext": context | {"eventType": "CONNECT"}, "queryStringParameters": query}
        message = {"requestContext": context | {"eventType": "MESSAGE"}, "body": frame}
        with patch.object(SocketApi, "__call__", lambda *_: Reply(200)):
            yield
            for event in (connect, connect, message, message):
                world.stack.functions.start("SocketFunction", event).exception()
            [event] = session.session.events("events")
            session.messaged(event["message_id"], "Hello")
            yield

    survives_every_fault(world, socket_message, only_in="SocketFunction")


def test_a_socket_gets_nothing_that_follows_a_gap_in_a_query(world):
    with world.trial():
        session = world.session()
        with session.session.socket() as socket:
            next_frame(socket)
            strike = Strike(torn, lambda call: call.label == "BroadcastFunction Query #log")
            world.stack.wait_idle()
            with intercepting(world.stack, strike), world.stack.paused("stream"):
                for text in ("one", "two", "three"):
                    session.message(text)
                world.stack.invoke("BroadcastFunction", _doorbell(session))
            assert strike.has_struck
            assert sequences(socket_events(socket, through=3)) == [1, 2, 3]


def _doorbell(session):
    key = {"pk": {"S": f"{session.sid}#bells"}, "sk": {"S": "bell"}}
    return {"Records": [{"eventName": "INSERT", "dynamodb": {"Keys": key, "SequenceNumber": "1"}}]}


@pytest.mark.parametrize("route", ["sessions/{}/events", "uploads/{}", "sessions/{}/workspace/files"])
def test_a_reader_is_not_misled_by_a_query_that_sees_part_of_the_log(world, route):
    with world.trial():
        session = world.session()
        for n in range(3):
            session.push({f"{n}.bin": noise(8, n)})
        world.stack.wait_idle()
        url = "/api/" + route.format(session.session.id)
        whole = world.tenant.http.get(url).json()
        with intercepting(world.stack, strike := Strike(torn, lambda call: call.label.endswith("#log"))):
            assert world.tenant.http.get(url).json() == whole
        assert strike.has_struck


@pytest.mark.parametrize("seed", range(4))
def test_events_from_aws_may_come_late_twice_in_any_order_and_at_once(world, seed):
    stack = world.stack
    with world.trial():
        session, doomed = world.session(), world.session()
        with session.session.socket() as socket:
            next_frame(socket)
            with held_back(stack, "BroadcastFunction", "IngestFunction", "WorkerFunction") as held:
                session.form("kept.bin", noise(64, 1))
                session.purge(session.form("private.bin", noise(64, 2)))
                session.push({f"{n}.bin": noise(16, n) for n in range(60)})
                session.cancel(cancelled := session.begin("cancelled.bin", PNG))
                session.session.put_all(cancelled, PNG)
                session.request_archive()
                left = session.send_bytes("left.png", PNG)
                doomed.send_bytes("late.png", PNG)
                doomed.delete()
            assert {function for function, _ in held} == {
                "BroadcastFunction",
                "IngestFunction",
                "WorkerFunction",
            }
            session.uploaded(left["upload_id"], "left.png", PNG)
            shuffled = random.Random(seed).sample(held * 2, 2 * len(held))
            for start in range(0, len(shuffled), 4):
                for invocation in [stack.functions.start(*each) for each in shuffled[start : start + 4]]:
                    invocation.result()
            stack.wait_idle()
            events = session.session.events("events")
            assert sequences(socket_events(socket, through=len(events))) == sequences(events)
        world.check()
