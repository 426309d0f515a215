"""Changing a workspace: one request is one commit, with an event for each file that differs."""

import secrets
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from holdall_service.content.members import Member, member_of, read_member, require_bounded
from holdall_service.items import keys
from holdall_service.items.entries import Entry, FileEntry, folder_key, id_key, version_key
from holdall_service.items.work import Outcome, Receipt
from holdall_service.operations.files import paths, views
from holdall_service.operations.files.bundled_commit import BundledCommit, Committed
from holdall_service.operations.files.ledger import Ledger
from holdall_service.operations.files.paths import unusable
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.receipts import require_repeat
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import admission, settlement
from holdall_service.operations.workspace.versioning import MeetsLink, Versioning
from holdall_service.protocol.errors import Code, Refusal, for_each_item
from holdall_service.protocol.limits import STAGED_PER_REQUEST
from holdall_service.protocol.paths import all_folders_of, unsafe_link_because, unwritable_because
from holdall_service.protocol.workspaces import (
    Change,
    Changed,
    ChangeResult,
    Changes,
    LeftUpload,
    Recovered,
    Unanswered,
)

_FEW_CHANGES = 16
_NONE = Outcome(version=0)


def apply(session: Session, request: Changes, *, idempotency_key: str | None, describe: bool) -> Changed:
    _check(request)
    carried = for_each_item(request.changes, _member)
    digest = session.head.derive(
        "changes",
        request.model_dump_json(exclude={"changes": {"__all__": {"content"}}}, exclude_defaults=True),
        *(member.examined.sha256 for member in carried if member),
    )
    receipt_key = _receipt_key(session, idempotency_key or secrets.token_hex())
    commit = partial(_commit, session, carried=carried, digest=digest, receipt_key=receipt_key)
    try:
        ids = _ids(session, request)
        receipt, entries, is_repeat = commit(request, ids)
        if is_repeat and request.follow:
            ids = _ids(session, _through_links(session, request, receipt.after))
    except MeetsLink:
        # Looking for links first would cost every write a round trip.
        request = _through_links(session, request, session.head.sequence)
        _check(request)
        ids = _ids(session, request)
        receipt, entries, _ = commit(request, ids)
    changed = Changed(changes=_results(session, ids, receipt, entries), cursor=session.head.sequence)
    if describe:
        stored_as = [each.kept_as or each.path for each in changed.changes]
        found = paths.find_many(session, stored_as, receipt.through)
        changed.entries = [views.entry(found[each]) if each in found else None for each in stored_as]
    return changed


def _ids(session: Session, request: Changes) -> dict[str, str]:
    return {change.path: session.head.path_id(change.path) for change in request.changes}


def _through_links(session: Session, request: Changes, at: int) -> Changes:
    writes = [each.path for each in request.changes if not each.delete]
    real = dict(zip(writes, paths.all_followed(session, writes, at), strict=True))
    changes = [each.model_copy(update={"path": real.get(each.path, each.path)}) for each in request.changes]
    return request.model_copy(update={"changes": changes, "follow": False})


def _commit(
    session: Session,
    request: Changes,
    ids: dict[str, str],
    *,
    carried: list[Member | None],
    digest: str,
    receipt_key: keys.Key,
) -> Committed:
    members = {change.path: each for change, each in zip(request.changes, carried, strict=True) if each}
    commit = BundledCommit(session, members.values(), receipt_key=receipt_key, request=digest)
    attempts: list[Versioning] = []

    def plan(draft: Draft) -> tuple[Ledger, dict[int, Outcome]]:
        attempts[:] = [Versioning(session, draft, request, ids=ids, members=members, commit=commit)]
        return attempts[0].ledger, attempts[0].apply()

    id_keys = list(map(id_key, ids.values()))
    if len(ids) <= _FEW_CHANGES:
        session.index.prefetch([*commit.hash_keys, *id_keys])
        committed = commit.run(plan, meanwhile=[partial(_read_ahead, session, ids)])
    else:
        queued = len(ids) > session.service.tunables.queued_changes
        committed = commit.run(plan, index_keys=id_keys, queued=queued)
    if not committed.is_repeat:
        # If this fails, the sweeper removes the objects later.
        with suppress(Exception):
            settlement.discard_unwanted(session.service, attempts[0].uploads.values())
    return committed


def recover(session: Session, request: Unanswered) -> Recovered:
    """What a request whose response was lost did. If nothing, an empty receipt stops it committing later."""
    head, key = session.head, request.idempotency_key
    receipt_key = _receipt_key(session, key)

    def plan(draft: Draft) -> Receipt | None:
        if receipt := session.service.tables.get(Receipt, receipt_key):
            require_repeat(receipt, receipt.request, draft)
        elif request.paths and draft.head.state == "open" and draft.has_room_for_records:
            draft.put(Receipt(key=receipt_key, request="", after=0, through=0))
        return receipt

    receipt = session.commit(plan)
    ids = {path: head.path_id(path) for path in request.paths}
    uploads = settlement.load(session, admission.upload_ids(session, key, STAGED_PER_REQUEST))
    return Recovered(
        changes=_results(session, ids, receipt, session.log.entries(receipt.after, receipt.through))
        if receipt and receipt.through
        else None,
        uploads=[
            LeftUpload(
                upload_id=each.upload_id,
                size=each.declared.size,
                sha256=each.declared.sha256,
                patch=each.declared.patch,
            )
            for each in uploads.values()
            if each.declared and each.for_workspace
        ],
    )


def _receipt_key(session: Session, idempotency_key: str) -> keys.Key:
    return keys.owned(session.head.sid, keys.RECEIPT, session.head.derive("changes", idempotency_key))


def _member(change: Change) -> Member | None:
    if change.content is not None:
        return read_member(change, change.path)
    return member_of((change.link or "").encode()) if change.link or change.folder else None


def _check_path(change: Change) -> None:
    if reason := unwritable_because(change.path, is_folder=change.folder or change.delete):
        raise unusable(change.path, reason)
    if change.link is not None and (reason := unsafe_link_because(change.path, change.link)):
        raise unusable(change.path, f"it is a link, and {reason}")


def _check(request: Changes) -> None:
    for_each_item(request.changes, _check_path)
    for path, times in Counter(change.path for change in request.changes).most_common(1):
        if times > 1:
            raise Refusal(
                Code.INVALID_PATH, f"'{path}' is named {times} times. Change a path once in a request."
            )
    require_bounded(request.changes)
    if sum(change.upload_id is not None for change in request.changes) > STAGED_PER_REQUEST:
        raise Refusal(Code.LIMIT_EXCEEDED, f"One request may name {STAGED_PER_REQUEST} uploads at most.")


def _read_ahead(session: Session, ids: dict[str, str]) -> None:
    """Reads the index pages that a small commit will update."""
    latest = session.index.find(map(id_key, ids.values()))
    versions = {each: latest[id_key(each)].version if id_key(each) in latest else 0 for each in ids.values()}
    folders = map(folder_key, all_folders_of(ids))
    session.index.prefetch([*folders, *(version_key(each, last + 1) for each, last in versions.items())])


def _results(
    session: Session, ids: dict[str, str], receipt: Receipt, entries: Iterable[Entry]
) -> list[ChangeResult]:
    """Gives the versions as of the receipt's commit, not the latest: the writer's next change names them."""
    outcomes = receipt.outcomes
    if outcomes is None:
        # A receipt of format 1 has none.
        id_keys = list(map(id_key, ids.values()))
        latest = session.index.find(id_keys)
        outcomes = {place: Outcome(latest[key].version) for place, key in enumerate(id_keys) if key in latest}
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
