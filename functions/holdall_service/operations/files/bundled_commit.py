"""The commit of a request that carries files' bytes: small uploads, or workspace changes.

The new bytes are stored as one bundle first. The commit then adopts the bundle and leaves a receipt, by which
a repeat of the request is recognised.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from holdall_service.aws.concurrency import in_parallel
from holdall_service.content.members import Member
from holdall_service.items.entries import Blob, Entry, hash_key
from holdall_service.items.keys import Key
from holdall_service.items.work import Outcome, Receipt
from holdall_service.operations.files import bundles
from holdall_service.operations.files.bundles import NewBundle
from holdall_service.operations.files.ledger import Ledger
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.receipts import require_repeat
from holdall_service.operations.store.session import Session

Outcomes = dict[int, Outcome] | None


class Committed(NamedTuple):
    receipt: Receipt
    entries: list[Entry]
    is_repeat: bool
    """An earlier attempt made the commit, so nothing that this one drafted was stored."""


class BundledCommit:
    """`request` is a digest of the request, which its receipt keeps."""

    def __init__(
        self, session: Session, members: Collection[Member], *, receipt_key: Key, request: str
    ) -> None:
        self._session = session
        self._members = members
        self._receipt_key = receipt_key
        self._request = request
        self._bundle: NewBundle | None = None
        self.hash_keys = [hash_key(member.examined.sha256) for member in members]

    def blob_of(self, member: Member, ledger: Ledger) -> Blob:
        sha256 = member.examined.sha256
        if blob := ledger.stored(sha256) or (self._bundle and self._bundle.blobs.get(sha256)):
            return blob
        raise bundles.bytes_removed()

    def run(
        self,
        plan: Callable[[Draft], tuple[Ledger, Outcomes]],
        *,
        index_keys: Iterable[str] = (),
        meanwhile: Sequence[Callable[[], object]] = (),
        queued: bool = False,
    ) -> Committed:
        """`index_keys` are looked up with the hashes, and `meanwhile` runs while the bundle is stored."""
        session, tables = self._session, self._session.service.tables
        head, known = session.head, session.index.find([*self.hash_keys, *index_keys])
        steps: list[Callable[[], Any]] = [
            lambda: bundles.of_new(session, self._members, known),
            lambda: tables.get(Receipt, self._receipt_key),
            *meanwhile,
        ]
        self._bundle, first_receipt, *_ = in_parallel(operator.call, steps)
        is_retry = False

        def attempt(draft: Draft) -> Committed:
            nonlocal is_retry
            is_current = session.head.revision == head.revision and not is_retry
            if receipt := first_receipt if is_current else self._catch_up():
                require_repeat(receipt, self._request, draft)
                return Committed(receipt, list(session.log.entries(receipt.after, receipt.through)), True)
            draft.require_open()
            if is_retry and self._bundle:
                bundles.require_adoptable(session.service, self._bundle.item)
            is_retry = True
            return Committed(self._draft(draft, plan), draft.entries, False)

        with bundles.removed_unless_adopted(session.service, self._bundle):
            return session.commit(attempt, queued=queued)

    def _catch_up(self) -> Receipt | None:
        """Reads the receipt and the newer commits side by side, since other writers may be waiting."""
        session = self._session
        steps: list[Callable[[], Any]] = [
            lambda: session.service.tables.get(Receipt, self._receipt_key),
            lambda: session.index.find(()),
        ]
        receipt: Receipt | None = in_parallel(operator.call, steps)[0]
        return receipt

    def _draft(self, draft: Draft, plan: Callable[[Draft], tuple[Ledger, Outcomes]]) -> Receipt:
        after = draft.head.sequence
        ledger, outcomes = plan(draft)
        ledger.require_quota()
        if self._bundle:
            self._bundle.adopt(draft, {each for each, blob in ledger.new.items() if blob.offset is not None})
        through = draft.head.sequence
        receipt = Receipt(
            key=self._receipt_key, request=self._request, after=after, through=through, outcomes=outcomes
        )
        if draft.entries:
            draft.put(receipt)
        return receipt
