"""A tenant on the local stack, with a clock that the test moves."""

import time
from contextlib import contextmanager

from holdall_service.items import keys
from tests.faults import promises, storage
from tests.faults.mirror import Mirror
from tests.support.backstage import HOUR
from tests.support.tenants import Tenant, ok

_MOST_SWEEPS = 8


class World:
    def __init__(self, stack, tenant):
        self.stack, self.tenant = stack, tenant
        self.mirrors = []
        self.seconds_ahead = 0
        with Tenant(stack) as outsider:
            self.outsider_headers = outsider.headers()
        # Sweep what earlier tests left now, or its AWS calls would count as this test's.
        with self._clock():
            self.sweep_in(50 * HOUR)
            self.sweep_in(2 * HOUR)
        self._due_before = storage.due_keys()

    @property
    def archives_may_have_expired(self):
        return self.seconds_ahead >= 23 * HOUR

    @contextmanager
    def trial(self):
        """Starts at the real time, and leaves no session behind."""
        with self._clock():
            try:
                yield self
            finally:
                self.stack.deliver_queues()
                while self.mirrors:
                    self.mirrors.pop().stored().discard()

    def session(self, **settings):
        return Mirror(self, **settings)

    def sweep_in(self, seconds):
        self.stack.wait_idle()
        self.seconds_ahead += seconds
        self.stack.functions.start("SweepFunction", {}).exception()
        self.stack.wait_idle()

    def settle(self):
        """Delivers the bucket's events, and sweeps until only cached archives wait for the sweeper."""
        self.stack.deliver_queues()
        for _ in range(_MOST_SWEEPS):
            waiting = {key.kind for key in storage.due_keys() - self._due_before} - {keys.ARCHIVE}
            if not waiting:
                return
            self.sweep_in(2 * HOUR)
            self.stack.deliver_queues()
        raise AssertionError(f"the sweeper never finished with {waiting}")

    def check(self):
        self.settle()
        for mirror in self.mirrors:
            promises.check(mirror)

    def check_usage(self):
        live = [each for each in self.mirrors if each.state != "deleted"]
        usage = ok(self.tenant.http.get("/api/usage"))
        assert (usage["sessions"], usage["erasing_sessions"]) == (len(live), 0), "usage counts other sessions"

    @contextmanager
    def _clock(self):
        self.seconds_ahead = 0
        with self.stack.adjusted(now=lambda: time.time() + self.seconds_ahead):
            yield
