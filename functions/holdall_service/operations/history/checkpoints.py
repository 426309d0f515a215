"""Checkpoints: names for points, whose versions pruning keeps."""

import secrets

from holdall_service.items.history import Named, Operation
from holdall_service.operations.files import points
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store import operation
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.history import Checkpoint, Checkpoints, NewCheckpoint
from holdall_service.protocol.limits import CHECKPOINTS


def create(session: Session, wanted: NewCheckpoint, *, idempotency_key: str | None) -> Checkpoint:
    request = session.head.derive("checkpoint", idempotency_key or secrets.token_hex())[:16]
    sequence = points.sequence_of(session, wanted.at)

    def plan(draft: Draft) -> Named:
        item = points.checkpoints(session)
        if named := item.by_name.get(wanted.name):
            if named.request == request or named.sequence == sequence:
                return named
            raise Refusal(
                Code.CHECKPOINT_EXISTS,
                f"The checkpoint {wanted.name!r} is already at {named.sequence}. Use another name.",
            )
        if len(item.by_name) >= CHECKPOINTS:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"A session may have {CHECKPOINTS} checkpoints. Delete some, or use the sequence itself.",
                limit="checkpoints",
            )
        Manifest(session, sequence).require_kept()
        named = item.by_name[wanted.name] = Named(sequence, draft.now, request)
        draft.put(item)
        return named

    return _described(wanted.name, session.commit(plan))


def delete(session: Session, name: str, waiting: operation.Waiting) -> None:
    """An operation, so that a repeat cannot delete a newer checkpoint of the same name."""

    def begin(draft: Draft, begun: Operation) -> None:
        item = points.checkpoints(session)
        if item.by_name.pop(name, None) is None:
            raise points.no_such_checkpoint(name)
        draft.put(item)
        draft.prune_later()
        operation.finish(draft, begun)

    operation.run(session, NewCheckpoint(name=name), waiting, begin)


def listed(session: Session) -> Checkpoints:
    by_name = points.checkpoints(session).by_name
    return Checkpoints(
        checkpoints=[_described(name, by_name[name]) for name in sorted(by_name, key=by_name.__getitem__)]
    )


def _described(name: str, named: Named) -> Checkpoint:
    return Checkpoint(name=name, sequence=named.sequence, created_at=named.created_at)
