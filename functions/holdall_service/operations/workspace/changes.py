"""Changing a workspace: one request is one commit, with an event for each file that differs."""

import operator
import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from holdall_service.aws.concurrency import in_parallel
from holdall_service.content.members import Member, member_of, read_member, require_bounded
from holdall_service.items import keys
from holdall_service.items.entries import Entry, FileEntry, folder_key, hash_key, id_key, version_key
from holdall_service.items.work import BundleItem, Outcome, Receipt
from holdall_service.operations.files import bundles
from holdall_service.operations.files.bundles import NewBundle
from holdall_service.operations.files.files import is_id
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.receipts import require_repeat
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import admission, settlement
from holdall_service.operations.workspace.versioning import Versioning, unusable
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import STAGED_PER_REQUEST
from holdall_service.protocol.paths import folders_of, unsafe_link_because, unwritable_because
from holdall_service.protocol.workspaces import (
    Change,
    Changed,
    ChangeResult,
    Changes,
    LeftUpload,
    Recovered,
    Unanswered,
)

_FEW_CHANGES, _COSTLY_CHANGES = 16, 100
_NONE = Outcome(version=0)


def apply(session: Session, request: Changes, *, idempotency_key: str | None) -> Changed:
    _check(request)
    members = {
        each.path: _member(each)
        for each in request.changes
        if not (each.delete or each.upload_id is not None)
    }
    head, service = session.head, session.service
    digest = head.derive(
        "changes",
        request.model_dump_json(exclude={"changes": {"__all__": {"content"}}}, exclude_defaults=True),
        *(member.examined.sha256 for member in members.values()),
    )
    receipt_key = _receipt_key(session, idempotency_key or secrets.token_hex())
    ids = {change.path: head.derive("path", change.path) for change in request.changes}
    bundle, receipt = _prepare(session, members, ids, receipt_key)
    upload_ids = [
        change.upload_id for change in request.changes if change.upload_id and is_id(change.upload_id)
    ]
    planned = False

    def plan(draft: Draft) -> tuple[Changed, Versioning | None]:
        nonlocal planned
        is_fresh = session.head is head and not planned
        if found := receipt if is_fresh else service.tables.get(Receipt, receipt_key):
            require_repeat(found, digest, draft)
            return Changed(changes=_recorded(session, ids, found), cursor=draft.head.sequence), None
        draft.require_open()
        if planned and bundle and not _is_unadopted(session, bundle):
            raise bundles.lost()
        planned, after = True, draft.head.sequence
        versioning = Versioning(session, draft, ids, members, bundle, settlement.load(session, upload_ids))
        outcomes = versioning.apply(request)
        if draft.entries:
            through = draft.head.sequence
            draft.put(
                Receipt(key=receipt_key, request=digest, after=after, through=through, outcomes=outcomes)
            )
        return Changed(changes=_results(ids, draft.entries, outcomes), cursor=draft.head.sequence), versioning

    with bundles.removed_unless_adopted(service, bundle):
        changed, versioning = session.commit(plan, costly=len(ids) > _COSTLY_CHANGES)
    # The sweeper makes up for a failure here.
    with suppress(Exception):
        settlement.discard_unwanted(service, versioning.uploads.values() if versioning else [])
    return changed


def recover(session: Session, request: Unanswered) -> Recovered:
    """What the request did. If it has done nothing, a blank receipt makes sure that it cannot land later."""
    head, key = session.head, request.idempotency_key
    receipt_key = _receipt_key(session, key)

    def plan(draft: Draft) -> Receipt | None:
        if receipt := session.service.tables.get(Receipt, receipt_key):
            require_repeat(receipt, receipt.request, draft)
        elif request.paths and draft.head.state == "open":
            draft.put(Receipt(key=receipt_key, request="", after=0, through=0))
        return receipt

    receipt = session.commit(plan)
    ids = {path: head.derive("path", path) for path in request.paths}
    uploads = settlement.load(session, admission.upload_ids(session, key, STAGED_PER_REQUEST))
    return Recovered(
        changes=_recorded(session, ids, receipt) if receipt and receipt.through else None,
        uploads=[
            LeftUpload(upload_id=each.upload_id, size=each.declared.size, sha256=each.declared.sha256)
            for each in uploads.values()
            if each.declared and each.for_workspace
        ],
    )


def _receipt_key(session: Session, idempotency_key: str) -> keys.Key:
    return keys.owned(session.head.sid, keys.RECEIPT, session.head.derive("changes", idempotency_key))


def _member(change: Change) -> Member:
    if change.content is None:
        return member_of((change.link or "").encode())
    return read_member(change, change.path)


def _check(request: Changes) -> None:
    for change in request.changes:
        if reason := unwritable_because(change.path, is_folder=change.folder or change.delete):
            raise unusable(change.path, reason)
        if change.link is not None and (reason := unsafe_link_because(change.path, change.link)):
            raise unusable(change.path, f"it is a link, and {reason}")
    for path, times in Counter(change.path for change in request.changes).most_common(1):
        if times > 1:
            raise Refusal(
                Code.INVALID_PATH, f"'{path}' is named {times} times. Change a path once in a request."
            )
    require_bounded(request.changes)
    if sum(change.upload_id is not None for change in request.changes) > STAGED_PER_REQUEST:
        raise Refusal(Code.LIMIT_EXCEEDED, f"One request may name {STAGED_PER_REQUEST} uploads at most.")


def _prepare(
    session: Session, members: dict[str, Member], ids: dict[str, str], receipt_key: keys.Key
) -> tuple[NewBundle | None, Receipt | None]:
    """Stores the bytes that the session lacks, and meanwhile reads what the commit will need."""
    hashes = [hash_key(member.examined.sha256) for member in members.values()]
    id_keys, is_few = list(map(id_key, ids.values())), len(ids) <= _FEW_CHANGES
    if is_few:
        session.index.prefetch([*hashes, *id_keys])
    known = session.index.find(hashes if is_few else [*hashes, *id_keys])

    def read_ahead() -> None:
        latest = session.index.find(id_keys)
        versions = {
            each: latest[id_key(each)].version if id_key(each) in latest else 0 for each in ids.values()
        }
        folders = (folder_key(folder) for path in ids for folder in folders_of(path))
        session.index.prefetch([*folders, *(version_key(each, last + 1) for each, last in versions.items())])

    steps: list[Callable[[], Any]] = [
        lambda: bundles.of_new(session, members.values(), known),
        lambda: session.service.tables.get(Receipt, receipt_key),
        *([read_ahead] if is_few else []),
    ]
    bundle, receipt, *_ = in_parallel(operator.call, steps)
    return bundle, receipt


def _is_unadopted(session: Session, bundle: NewBundle) -> bool:
    stored = session.service.tables.get(BundleItem, bundle.item.key)
    return stored is not None and stored.revision == bundle.item.revision


def _recorded(session: Session, ids: dict[str, str], receipt: Receipt) -> list[ChangeResult]:
    entries, outcomes = list(session.log.entries(receipt.after, receipt.through)), receipt.outcomes
    if outcomes is None:
        latest = session.index.find(map(id_key, ids.values()))
        outcomes = {
            place: Outcome(latest[key].version)
            for place, key in enumerate(map(id_key, ids.values()))
            if key in latest
        }
    return _results(ids, entries, outcomes)


def _results(ids: dict[str, str], entries: list[Entry], outcomes: dict[int, Outcome]) -> list[ChangeResult]:
    """The versions are those of that commit, whatever came later: a writer builds on them."""
    by_sequence = {entry.sequence: entry for entry in entries if isinstance(entry, FileEntry)}
    written = {entry.attachment_id: entry for entry in by_sequence.values()}

    def result(place: int, path: str, attachment_id: str) -> ChangeResult:
        outcome = outcomes.get(place, _NONE)
        copy = by_sequence.get(outcome.copy_sequence)
        entry = copy or written.get(attachment_id)
        return ChangeResult(
            path=path,
            attachment_id=entry.attachment_id if entry else attachment_id,
            version=entry.version if entry else outcome.version,
            change_type=entry and entry.change,
            conflict=outcome.conflict,
            kept_as=copy and copy.path,
        )

    return [result(place, *each) for place, each in enumerate(ids.items())]
