"""What a client needs to restore a workspace: where each file's bytes lie, and links to those objects."""

from collections.abc import Collection, Iterable

from holdall_service.items import keys
from holdall_service.items.entries import FileEntry, MessageEntry
from holdall_service.operations.files.files import versions_of
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.session import Session
from holdall_service.protocol.workspaces import Links, Snapshot, WorkspaceEntry, WorkspaceFile, WorkspaceInfo

_AREAS = {"b": keys.BUNDLES, "o": keys.OBJECTS}
_FEW_EVENTS = 256


def info(session: Session) -> WorkspaceInfo:
    head = session.head
    return WorkspaceInfo(
        workspace_id=head.derive("workspace"), state=head.state, limits=session.limits, cursor=head.sequence
    )


def snapshot(session: Session, *, since: int | None) -> Snapshot:
    """Only what changed after `since`, unless that is longer to read, or a purge has hidden a path."""
    head = session.head
    if (
        since is None
        or not max(head.purged_at, head.sequence - head.files - _FEW_EVENTS) <= since <= head.sequence
    ):
        manifest = Manifest(session)
        return _snapshot(session, manifest.gathered(manifest.entries()), manifest.cited(), since=None)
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
        since=since,
        removed=[each.path for each in latest if each.path and not each.present],
    )


def located(entry: FileEntry, path: str) -> WorkspaceFile:
    blob = entry.content
    return WorkspaceFile(
        path=path,
        size=blob.size,
        sha256=blob.sha256,
        executable=bool(entry.executable) and path == entry.path,
        object=("o" if blob.offset is None else "b") + blob.object_id,
        offset=blob.offset or 0,
        length=blob.stored_size,
        deflated=blob.deflated_size is not None,
    )


def links(session: Session, objects: Iterable[str]) -> Links:
    """Each link is under the session's own prefix, whatever is asked for."""

    def link(name: str) -> str:
        return session.service.presigner.download(keys.in_bucket(_AREAS[name[0]], session.head.sid, name[1:]))

    return Links(links={name: link(name) for name in objects})
