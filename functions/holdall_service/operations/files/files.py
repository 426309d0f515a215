"""Reading a session's files: the listing, and one file's details, versions and bytes."""

import base64
import itertools
import re
from collections.abc import Collection, Sequence
from operator import attrgetter

from holdall_service.aws.bucket import Missing
from holdall_service.items.entries import FileEntry, id_key, version_key
from holdall_service.operations.files import blobs, other_names, paths, points, views
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.session import Session
from holdall_service.protocol.attachments import Listing, Meta, Version, Versions
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import DATA_URI_BYTES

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
    """The latest version of a listed file, or the given version of any file that has not been purged."""
    if version is None:
        return require_listed(session, [attachment_id])[0]
    entry = points.version(session, _require_latest(session, attachment_id), version)
    if entry and entry.blob and not entry.form:
        points.require_kept([entry])
        return entry
    raise Refusal(Code.ATTACHMENT_NOT_FOUND, f"Attachment '{attachment_id}' has no version {version}.")


def require_at(session: Session, attachment_id: str, at: int | str) -> FileEntry:
    entry = points.version_at(
        session, _require_latest(session, attachment_id), points.sequence_of(session, at)
    )
    if entry and entry.listed:
        points.require_kept([entry])
        return entry
    raise Refusal(Code.ATTACHMENT_NOT_FOUND, f"Attachment '{attachment_id}' was not there at that point.")


def versions_of(session: Session, wanted: Collection[tuple[str, int]]) -> dict[tuple[str, int], FileEntry]:
    """The entries for these ids and versions, but for links, folders, and purged or pruned ones."""
    ids = {id_key(attachment_id) for attachment_id, _ in wanted}
    found = session.index.find([*ids, *(version_key(*each) for each in wanted)])
    entries = {}
    for attachment_id, version in wanted:
        latest = found.get(id_key(attachment_id))
        entry = (
            latest if latest and latest.version == version else found.get(version_key(attachment_id, version))
        )
        if latest and entry and entry.holds_bytes and not entry.form and version >= latest.first_version:
            entries[attachment_id, version] = entry
    purged = other_names.unscrubbed(session) if entries else ()
    return {each: entry for each, entry in entries.items() if entry.sequence not in purged}


def versions(session: Session, attachment_id: str) -> Versions:
    latest = _require_latest(session, attachment_id)
    wanted = [(attachment_id, each) for each in range(latest.first_version, latest.version + 1)]
    return Versions(
        versions=[
            Version(
                **vars(views.ref(entry)),
                sequence=entry.sequence,
                created_at=entry.at,
                node_id=entry.node_id,
                metadata=entry.extra,
                deleted=entry.change == "deleted",
            )
            for entry in versions_of(session, wanted).values()
        ]
    )


def _require_latest(session: Session, attachment_id: str) -> FileEntry:
    found = session.index.find([id_key(attachment_id)] if is_id(attachment_id) else [])
    if (latest := found.get(id_key(attachment_id))) and not latest.is_purge:
        return latest
    raise no_such_attachment(attachment_id)


def listing(session: Session, at: int | str | None) -> Listing:
    manifest = Manifest(session, points.sequence_of(session, at))
    manifest.require_kept()
    listed = sorted((each for each in manifest.entries() if each.listed), key=attrgetter("sequence"))
    return _listing(session, listed, manifest.sequence)


def listing_page(session: Session, at: int | str | None, *, limit: int, page: str | None) -> Listing:
    cursor, after = paths.page_start(session, page, at)
    manifest = Manifest(session, cursor)
    if at is not None:
        manifest.require_kept()
    listed = (row.entry for row in manifest.rows(after=after) if row.entry and row.entry.listed)
    found = list(itertools.islice(listed, limit + 1))
    next_page = paths.page_after(cursor, found[limit - 1].relative_path) if len(found) > limit else None
    return _listing(session, found[:limit], cursor, next_page=next_page)


def read(session: Session, entry: FileEntry) -> bytes:
    try:
        return blobs.read(session.service, session.head.sid, entry.content)
    except Missing:
        raise no_such_attachment(entry.attachment_id) from None


def meta(session: Session, entry: FileEntry, *, inline: bool, url: str) -> Meta:
    data_uri, charset = None, views.charset(entry)
    if inline and entry.content.size <= DATA_URI_BYTES:
        labelled = f"{entry.mime_type};charset={charset}" if charset else entry.mime_type
        data_uri = f"data:{labelled};base64,{base64.b64encode(read(session, entry)).decode()}"
    ref = views.ref(entry)
    return Meta(
        **ref.model_dump(exclude={"attachment_id"}),
        artifact_id=ref.attachment_id,
        charset=charset,
        data_uri=data_uri,
        extra=views.extra_of(entry, session.head.session_id),
        url=url,
        blocks=views.blocks_of(entry),
    )


def _listing(
    session: Session, entries: list[FileEntry], cursor: int, *, next_page: str | None = None
) -> Listing:
    attachments = {entry.attachment_id: views.record(entry, session.head.session_id) for entry in entries}
    return Listing(attachments=attachments, cursor=cursor, next_page=next_page)
