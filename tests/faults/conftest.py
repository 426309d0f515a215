from unittest.mock import patch

import pytest

from holdall_service.items import keys
from tests.faults.world import World
from tests.support.tenants import Tenant


@pytest.fixture
def world(stack, adjust, monkeypatch):
    """The sweeper and the bucket's events run only when the test says so."""
    adjust(stalled_writer_seconds=0.05)
    with stack.paused("queues"), stack.paused("schedule"), Tenant(stack) as tenant:
        stack.deliver_queues()
        world = World(stack, tenant)
        # Fewer shards, or most injected faults would hit the same query, once for each shard.
        monkeypatch.setattr(keys, "SHARDS", 2)
        monkeypatch.setattr(keys, "DUE_SHARDS", 1)
        yield world


@pytest.fixture
def small_steps(adjust):
    """A few files take the same steps as thousands. No request waits for a job, so its calls never vary."""
    adjust(edit_steps=2, segment_rows=2, longest_wait_seconds=0, index_delay_seconds=0)


@pytest.fixture
def no_broadcasts(stack):
    """Turns broadcasts off: they are the same for every operation, and test_deliveries.py covers them."""
    stack.wait_idle()
    with patch.dict(stack.functions.handlers, BroadcastFunction=lambda *_: {"batchItemFailures": []}):
        yield
        stack.wait_idle()
