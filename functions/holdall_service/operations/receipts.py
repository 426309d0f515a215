"""Knowing a repeated request by the receipt that its commit left."""

from holdall_service.aws.tables import Conflict
from holdall_service.operations.draft import Draft
from holdall_service.operations.sessions import idempotency_mismatch
from holdall_service.stored.work import Receipt


def require_repeat(receipt: Receipt, request: str, draft: Draft) -> None:
    """Returns only if it is this request's, and the draft's head already shows its events."""
    if receipt.request != request:
        raise idempotency_mismatch()
    if receipt.through > draft.head.sequence:
        raise Conflict
