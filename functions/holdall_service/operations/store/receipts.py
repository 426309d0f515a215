"""Recognising a repeated request by the receipt that its commit left."""

from holdall_service.aws.tables import Conflict
from holdall_service.items.work import Receipt
from holdall_service.operations.store.draft import Draft
from holdall_service.protocol.errors import idempotency_mismatch


def require_repeat(receipt: Receipt, request: str, draft: Draft) -> None:
    """Raises unless the receipt is for this request, and the draft's head already includes its events."""
    if receipt.request != request:
        raise idempotency_mismatch()
    if receipt.through > draft.head.sequence:
        raise Conflict
