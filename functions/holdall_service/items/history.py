"""A session's checkpoints, and its long operations."""

from typing import NamedTuple

from holdall_service.items.item import Item
from holdall_service.protocol.errors import RequestProblem
from holdall_service.protocol.history import Pruned


class Named(NamedTuple):
    sequence: int
    created_at: float
    request: str
    """A digest of the Idempotency-Key that made it."""


class CheckpointsItem(Item):
    """All of them in one item, so that one read tells pruning what to keep."""

    by_name: dict[str, Named] = {}  # noqa: RUF012 (pydantic copies defaults)


class Operation(Item):
    """A request that may outlast its function. Once it is done, this is its receipt."""

    operation_id: str
    request: str
    kind: str
    wanted: str | None
    """The request as JSON. Dropped when it is done, since it may name a file that is purged later."""
    after: int
    through: int
    """Its events are among those after `after`, up to this one."""
    error: RequestProblem | None = None
    pruned: Pruned = Pruned()

    @property
    def is_done(self) -> bool:
        return self.wanted is None
