"""Reading a session's files: the listing, one file's details and versions, and links to its bytes."""

import base64
import re
from collections.abc import Sequence

from holdall_service.aws.bucket import Missing
from holdall_service.content.disposition import content_disposition
from holdall_service.content.media_types import is_inline
from holdall_service.operations import blobs, records
from holdall_service.operations.session import Session
from holdall_service.protocol.attachments import Listing, Meta, Version, Versions
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import DATA_URI_BYTES
from holdall_service.stored.entries import FileEntry, id_key

_ID = re.compile("[0-9a-f]{32}")


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def no_such_attachment(attachment_id: str) -> Refusal:
    return Refusal(Code.ATTACHMENT_NOT_FOUND, f"This session has no attachment {attachment_id[:64]!r}.")


def require_listed(session: Session, attachment_ids: Sequence[str]) -> list[FileEntry]:
    found = session.index.find(map(id_key, filter(is_id, attachment_ids)))
    for attachment_id in attachment_ids:
        if not ((entry := found.get(id_key(attachment_id))) and entry.listed):
            raise no_such_attachment(attachment_id)
    return [found[id_key(attachment_id)] for attachment_id in attachment_ids]


def require_version(session: Session, attachment_id: str, version: int | None) -> FileEntry:
    [entry] = require_listed(session, [attachment_id])
    if version not in (None, entry.version):
        raise Refusal(Code.ATTACHMENT_NOT_FOUND, f"Attachment '{attachment_id}' has no version {version}.")
    return entry


def versions(session: Session, attachment_id: str) -> Versions:
    return Versions(
        versions=[
            Version(
                **vars(records.ref(entry)),
                sequence=entry.sequence,
                created_at=entry.at,
                node_id=None,
                deleted=entry.change == "deleted",
            )
            for entry in require_listed(session, [attachment_id])
        ]
    )


def listing(session: Session) -> Listing:
    cursor = session.head.sequence
    return _listing(session, list(session.log.files_at(cursor).values()), cursor)


def listing_page(session: Session, *, limit: int, page: str | None) -> Listing:
    """A file that changes while the pages are read may be left out: the events after the cursor bring it."""
    cursor, position = map(int, page.split(".")) if page else (session.head.sequence, 0)
    if not position <= cursor <= session.head.sequence:
        raise Refusal(Code.BAD_REQUEST, "That page is not one of this session's. Start the listing again.")
    found: list[FileEntry] = []
    while position < cursor and len(found) < limit:
        through = min(cursor, position + max(limit, 256))
        seen = [
            each
            for each in session.log.entries(position, through)
            if isinstance(each, FileEntry) and each.listed
        ]
        latest = session.index.find(id_key(each.attachment_id) for each in seen)
        found += [each for each in seen if latest[id_key(each.attachment_id)].sequence == each.sequence]
        position = through if len(found) <= limit else found[limit - 1].sequence
    return _listing(
        session, found[:limit], cursor, next_page=f"{cursor}.{position}" if position < cursor else None
    )


def meta(session: Session, entry: FileEntry, *, inline: bool, download: bool) -> Meta:
    data_uri = None
    if inline and entry.content.size <= DATA_URI_BYTES:
        try:
            data = blobs.read(session.service, session.head.sid, entry.content)
        except Missing:
            raise no_such_attachment(entry.attachment_id) from None
        data_uri = f"data:{entry.mime_type};base64,{base64.b64encode(data).decode()}"
    ref = records.ref(entry)
    return Meta(
        **ref.model_dump(exclude={"attachment_id"}),
        artifact_id=ref.attachment_id,
        data_uri=data_uri,
        extra=records.extra_of(entry, session.head.session_id),
        url=link(session, entry, download=download),
    )


def link(session: Session, entry: FileEntry, *, download: bool) -> str:
    """A short-lived URL for this version. What a browser could run is always a download."""
    return session.service.presigner.get(
        blobs.object_key(session.head.sid, entry.content),
        content_type=entry.mime_type,
        disposition=content_disposition(entry.name, inline=not download and is_inline(entry.mime_type)),
    )


def _listing(
    session: Session, entries: list[FileEntry], cursor: int, *, next_page: str | None = None
) -> Listing:
    attachments = {entry.attachment_id: records.record(entry, session.head.session_id) for entry in entries}
    return Listing(attachments=attachments, cursor=cursor, next_page=next_page)
