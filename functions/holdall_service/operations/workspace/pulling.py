"""What a client needs to restore a workspace: where each file's bytes lie, and links to those objects."""

from collections.abc import Iterable

from holdall_service.items import keys
from holdall_service.items.entries import FileEntry, MessageEntry
from holdall_service.operations.files.files import versions_of
from holdall_service.operations.store.log import fold
from holdall_service.operations.store.session import Session
from holdall_service.protocol.workspaces import Links, Snapshot, WorkspaceEntry, WorkspaceFile, WorkspaceInfo

_AREAS = {"b": keys.BUNDLES, "o": keys.OBJECTS}


def info(session: Session) -> WorkspaceInfo:
    head = session.head
    return WorkspaceInfo(
        workspace_id=head.derive("workspace"), state=head.state, limits=session.limits, cursor=head.sequence
    )


def snapshot(session: Session) -> Snapshot:
    cursor = session.head.sequence
    entries = list(session.log.entries(0, cursor))
    present = fold(entries).values()
    rows = [
        WorkspaceEntry(each.path, each.form or "file", each.version, each.mode, each.modified_ns, each.target)
        for each in present
        if each.path
    ]
    by_path = {entry.relative_path: entry for entry in present if entry.listed}
    cited = {each for entry in entries if isinstance(entry, MessageEntry) for each in entry.cited}
    by_path |= {entry.cited_path: entry for entry in versions_of(session, cited).values()}
    files = [located(entry, path) for path, entry in by_path.items()]
    return Snapshot.model_construct(
        workspace_id=info(session).workspace_id, cursor=cursor, files=files, entries=rows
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
