"""Many readers on one session."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from tests.faults.injection import failed_before, intercepting
from tests.support.tenants import eventually, next_frame, socket_events

SOCKETS, DEAD_SOCKETS, POLLERS, COMMITS = 200, 10, 50, 1000


class Progress:
    """All functions share one core here, so readers that never paused would starve the writers."""

    def __init__(self):
        self.commits = 0
        self._reached = [threading.Event() for _ in range(COMMITS + 1)]
        self._lock = threading.Lock()

    def advance(self):
        with self._lock:
            self.commits += 1
            self._reached[self.commits].set()

    def wait_for(self, commits):
        self._reached[min(commits, COMMITS)].wait()

    def release_all(self):
        for each in self._reached:
            each.set()


def sequences(events):
    return [event["sequence"] for event in events]


@pytest.mark.timeout(900)
def test_a_crowd_misses_nothing_of_a_thousand_commits(stack, tenant):
    session, progress = tenant.session(), Progress()
    broadcast = stack.functions.handlers["BroadcastFunction"]

    def late_broadcast(event, context):
        progress.wait_for(progress.commits + 150)
        return broadcast(event, context)

    def poll(lag):
        seen, cursor = [], 0
        while cursor < COMMITS:
            progress.wait_for(cursor + lag)
            page = session.poll("events", after=cursor, limit=100, wait_seconds=25)
            assert page["events"]
            seen, cursor = seen + sequences(page["events"]), page["next_cursor"]
        return seen

    def write_files():
        for n in range(COMMITS // 50):
            progress.wait_for(1 + n * 45)
            session.write("counter.txt", b"%d" % n)
            progress.advance()

    with ExitStack() as held, ThreadPoolExecutor(POLLERS + 1) as pool:
        for _ in range(DEAD_SOCKETS):
            next_frame(held.enter_context(session.socket()))
        stack.wait_idle()
        with stack.paused("stream"):
            stack.drop_sockets()
            sockets = [held.enter_context(session.socket()) for _ in range(SOCKETS)]
        held.enter_context(patch.dict(stack.functions.handlers, BroadcastFunction=late_broadcast))
        pollers = [pool.submit(poll, lag) for lag in (10, *range(60, 59 + POLLERS))]
        try:
            files = pool.submit(write_files)
            for n in range(COMMITS - COMMITS // 50):
                session.send(str(n))
                progress.advance()
            files.result()
        finally:
            progress.release_all()
        everything = list(range(1, COMMITS + 1))
        for poller in pollers:
            assert poller.result() == everything
        for socket in sockets:
            assert sequences(socket_events(socket, through=COMMITS)) == everything
    stack.wait_idle()


def test_a_socket_that_hangs_delays_no_other(stack, tenant):
    """The post to it does not end until the others have had all their events."""
    session, hanging = tenant.session(), []
    is_stuck, released = threading.Event(), threading.Event()

    def hang_one(call):
        if call.operation == "PostToConnection":
            hanging.append(call.params["ConnectionId"])
            if call.params["ConnectionId"] == hanging[0]:
                is_stuck.set()
                released.wait()
                failed_before(call)
        return call.make()

    with ExitStack() as held:
        with stack.paused("stream"):
            sockets = [held.enter_context(session.socket()) for _ in range(3)]
        for socket in sockets:
            next_frame(socket)
        stack.wait_idle()
        with intercepting(stack, hang_one), ThreadPoolExecutor(3) as pool:
            readers = [pool.submit(socket_events, socket, through=3) for socket in sockets]
            try:
                session.send("one")
                assert is_stuck.wait(30)
                session.send("two")
                session.send("three")
                eventually(lambda: sum(each.done() for each in readers) == 2, seconds=15)
                heard = [sequences(each.result()) for each in readers if each.done()]
            finally:
                released.set()
    assert heard == [[1, 2, 3]] * 2
