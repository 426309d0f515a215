"""What a client needs to restore a workspace: where each file's bytes lie, and links to those objects."""

import base64
from collections.abc import Collection, Iterable

from holdall_service.aws.bucket import Missing
from holdall_service.items import keys
from holdall_service.items.entries import FileEntry, MessageEntry
from holdall_service.operations.files import block_files, paths, points, views
from holdall_service.operations.files.files import versions_of
from holdall_service.operations.files.links import to_blocks
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.protocol import blocks
from holdall_service.protocol.workspaces import (
    BlockTable,
    Links,
    Located,
    Snapshot,
    WantedPaths,
    WorkspaceEntry,
    WorkspaceFile,
    WorkspaceInfo,
)

_AREAS = {"b": keys.BUNDLES, "o": keys.OBJECTS, "p": keys.BLOCKS}
_FEW_EVENTS = 256
# Signing this many unasked takes less time than the request that it may save.
_FEW_LINKS = 64


def info(session: Session) -> WorkspaceInfo:
    head = session.head
    return WorkspaceInfo(
        workspace_id=head.derive("workspace"), state=head.state, limits=session.limits, cursor=head.sequence
    )


def snapshot(session: Session, *, since: int | None) -> Snapshot:
    """Only what changed after `since`, unless that is longer to read, or an erasure has hidden a path."""
    head = session.head
    if (
        since is None
        or not max(head.withdrawn_at, head.sequence - head.files - _FEW_EVENTS) <= since <= head.sequence
    ):
        manifest = Manifest(session)
        return _snapshot(session, manifest.gathered(manifest.everything()), manifest.cited(), since=None)
    entries = list(session.log.entries(since, head.sequence))
    latest = {each.attachment_id: each for each in entries if isinstance(each, FileEntry)}
    cited = {each for entry in entries if isinstance(entry, MessageEntry) for each in entry.cited}
    return _snapshot(session, latest.values(), cited, since=since)


def _snapshot(
    session: Session, latest: Collection[FileEntry], cited: set[tuple[str, int]], *, since: int | None
) -> Snapshot:
    rows = [
        WorkspaceEntry(each.path, each.form or "file", each.version, each.mode, each.modified_ns, each.target)
        for each in latest
        if each.path and each.present
    ]
    by_path = {entry.relative_path: entry for entry in latest if entry.listed}
    by_path |= {entry.cited_path: entry for entry in versions_of(session, cited).values()}
    return Snapshot.model_construct(
        workspace_id=session.head.derive("workspace"),
        cursor=session.head.sequence,
        files=[located(entry, path) for path, entry in by_path.items()],
        entries=rows,
        in_blocks=in_blocks(by_path.values()),
        since=since,
        removed=[each.path for each in latest if each.path and not each.present],
    )


def locate(session: Session, wanted: WantedPaths) -> Located:
    at = points.sequence_of(session, wanted.at)
    found = paths.find_many(session, wanted.paths, at)
    files = [
        located(entry, path)
        for path, entry in found.items()
        if entry.listed and entry.holds_bytes and entry.content.offset is not None
    ]
    objects = {each.object for each in files}
    return Located(cursor=at, files=files, links={name: _signed(session, name) for name in objects})


def links_for(session: Session, listed: Snapshot) -> dict[str, str]:
    return _few_links(session, {each.object for each in listed.files}.difference(listed.in_blocks))


def in_blocks(entries: Iterable[FileEntry]) -> list[str]:
    return sorted({name for entry in entries if (name := views.blocks_of(entry))})


def located(entry: FileEntry, path: str) -> WorkspaceFile:
    blob = entry.content
    return WorkspaceFile(
        path=path,
        size=blob.size,
        sha256=blob.sha256,
        executable=bool(entry.executable) and path == entry.path,
        object=views.object_name(blob),
        offset=blob.offset or 0,
        # A link to a version in blocks gives its plain bytes.
        length=blob.size if blob.in_blocks else blob.stored_size,
        deflated=blob.deflated_size is not None and not blob.in_blocks,
    )


def table_at(session: Session, path: str) -> BlockTable:
    """Of the path's last version, which a patch may take as its base."""
    entry = paths.find(session, path, session.head.sequence, deleted=True)
    if (
        entry
        and entry.holds_bytes
        and entry.content.in_blocks
        and (table := _table(session, entry.content.object_id))
    ):
        return BlockTable(
            has_a_version=True, sha256=entry.content.sha256, table=base64.b64encode(table).decode()
        )
    return BlockTable(has_a_version=entry is not None)


def table_of(session: Session, upload_id: str) -> BlockTable:
    if not (table := _table(session, upload_id)):
        return BlockTable()
    packs = [f"p{each}" for each in blocks.packs_in(table)]
    return BlockTable(table=base64.b64encode(table).decode(), links=_few_links(session, packs))


def _table(session: Session, upload_id: str) -> bytes | None:
    try:
        return session.service.bucket.read(block_files.table_key(session.head.sid, upload_id))
    except Missing:
        return None


def links(session: Session, objects: Collection[str], *, api_url: str) -> Links:
    """Each link is under the session's own prefix, whatever is asked for."""
    own = {name[1:] for name in objects if name[0] == "o"} if session.head.block_bytes else set()
    patched = own - {each for each, upload in settlement.load(session, own).items() if not upload.is_patch}

    def link(name: str) -> str:
        return (
            to_blocks(session, name[1:], api_url=api_url) if name[1:] in patched else _signed(session, name)
        )

    return Links(links={name: link(name) for name in objects})


def _few_links(session: Session, objects: Collection[str]) -> dict[str, str]:
    return {name: _signed(session, name) for name in objects} if len(objects) <= _FEW_LINKS else {}


def _signed(session: Session, name: str) -> str:
    return session.service.presigner.download(keys.in_bucket(_AREAS[name[0]], session.head.sid, name[1:]))
