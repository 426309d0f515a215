from unittest.mock import patch

import pytest

from holdall_service.items import keys
from holdall_service.operations.store import index_job, writer_queue
from tests.faults.world import World
from tests.support.tenants import Tenant


@pytest.fixture
def world(stack, monkeypatch):
    """The sweeper and the bucket's events run only when the test says so."""
    monkeypatch.setattr(index_job, "_GATHER_SECONDS", 0)
    monkeypatch.setattr(writer_queue, "_STALLED_SECONDS", 0.05)
    with stack.paused("queues"), stack.paused("schedule"), Tenant(stack) as tenant:
        stack.deliver_queues()
        world = World(stack, tenant)
        # Otherwise most calls would be the same query of another shard.
        monkeypatch.setattr(keys, "SHARDS", 2)
        monkeypatch.setattr(keys, "DUE_SHARDS", 1)
        yield world


@pytest.fixture
def no_broadcasts(stack):
    """They are the same for every operation, and have scenarios of their own."""
    stack.wait_idle()
    with patch.dict(stack.functions.handlers, BroadcastFunction=lambda *_: {"batchItemFailures": []}):
        yield
        stack.wait_idle()
