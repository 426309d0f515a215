"""Knowing a repeated request by the receipt that its commit left."""

from holdall_service.aws.tables import Conflict
from holdall_service.items.work import Receipt
from holdall_service.operations.store.draft import Draft
from holdall_service.protocol.errors import idempotency_mismatch


def require_repeat(receipt: Receipt, request: str, draft: Draft) -> None:
    """Returns only if it is this request's, and the draft's head already shows its events."""
    if receipt.request != request:
        raise idempotency_mismatch()
    if receipt.through > draft.head.sequence:
        raise Conflict
