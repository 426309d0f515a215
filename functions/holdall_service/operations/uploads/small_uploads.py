"""Many small uploads in one request and one commit, stored as a bundle as a workspace's files are."""

import secrets

from holdall_service.content.members import read_member, require_bounded
from holdall_service.items import keys
from holdall_service.items.entries import FileEntry, hash_key, id_key
from holdall_service.items.work import Receipt
from holdall_service.operations.files import bundles, views
from holdall_service.operations.files.files import no_such_attachment
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.receipts import require_repeat
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.protocol.attachments import Attachments
from holdall_service.protocol.names import safe_name
from holdall_service.protocol.uploads import SmallFile


def store(session: Session, files: list[SmallFile], *, idempotency_key: str | None) -> Attachments:
    require_bounded(files)
    files = [file.model_copy(update={"name": safe_name(file.name)}) for file in files]
    members = [read_member(file, file.name) for file in files]
    hashes = [member.examined.sha256 for member in members]
    head, key = session.head, idempotency_key or secrets.token_hex()
    request = head.derive("request", *hashes, *(file.model_dump_json(exclude={"content"}) for file in files))
    receipt_key = keys.owned(head.sid, keys.RECEIPT, head.derive("attachments", key))
    ids = [head.derive("attachment", key, str(place)) for place in range(len(files))]
    bundle = bundles.of_new(session, members, session.index.find(map(hash_key, hashes)))

    def plan(draft: Draft) -> list[FileEntry]:
        if receipt := session.service.tables.get(Receipt, receipt_key):
            require_repeat(receipt, request, draft)
            found = session.index.find(map(id_key, ids))
            return [found[id_key(each)] for each in ids]
        draft.require_open()
        stored = {key: entry.content for key, entry in session.index.find(map(hash_key, hashes)).items()}
        new = {each for each in hashes if hash_key(each) not in stored}
        if new and not (bundle and new <= bundle.blobs.keys()):
            raise bundles.lost()
        offered = bundle.blobs if bundle else {}
        draft.require_room(files=len(files), size=sum(offered[each].size for each in new))
        for attachment_id, file, sha256 in zip(ids, files, hashes, strict=True):
            settlement.add_file(
                draft, attachment_id, file, stored.get(hash_key(sha256)) or offered[sha256], stored
            )
        if bundle:
            bundle.adopt(draft, new)
        draft.put(
            Receipt(
                key=receipt_key, request=request, after=session.head.sequence, through=draft.head.sequence
            )
        )
        return [entry for entry in draft.entries if isinstance(entry, FileEntry)]

    with bundles.removed_unless_adopted(session.service, bundle):
        entries = session.commit(plan)
    if purged := next((entry for entry in entries if not entry.listed), None):
        raise no_such_attachment(purged.attachment_id)
    return Attachments(attachments=[views.attachment(entry) for entry in entries])
