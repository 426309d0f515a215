"""The paths under `attachments/` at which a pull puts uploads and cited versions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from holdall_service.items.entries import FileEntry, id_key
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.protocol.names import UNDER_AN_ID, upload_path


class Reserved(NamedTuple):
    clash: str
    """The change's own path, or the reserved path that the change would use as a folder."""
    sha256: str | None
    """The hash of the upload that belongs at exactly the change's path, if there is one."""


def among(session: Session, writes: Mapping[str, bool]) -> dict[str, Reserved]:
    """The writes that clash with a reserved path. `writes` says of each path whether it gets a folder."""
    under = {path: match for path in writes if (match := UNDER_AN_ID.match(path))}
    attachments = _attachments(session, {match[1] for match in under.values()}) if under else {}
    reserved = {}
    for path, match in under.items():
        if (attachment := attachments.get(match[1])) is None:
            continue
        if attachment.path:
            own_paths = [replace(attachment, version=int(match[2] or 1)).cited_path]
        else:
            own_paths = [upload_path(attachment.attachment_id, attachment.name), attachment.cited_path]
        for own in own_paths:
            if f"{path}/".startswith(f"{own}/"):
                is_upload = own == path and attachment.blob and not attachment.path
                reserved[path] = Reserved(own, attachment.content.sha256 if is_upload else None)
            elif own.startswith(f"{path}/") and not writes[path]:
                reserved[path] = Reserved(path, None)
    return reserved


def _attachments(session: Session, ids: set[str]) -> dict[str, FileEntry]:
    """The attachments with these ids. Unfinished uploads count too, since their paths are reserved."""
    found = {entry.attachment_id: entry for entry in session.index.find(map(id_key, ids)).values()}
    unfinished = {
        each.upload_id: FileEntry(
            change="created", attachment_id=each.upload_id, name=each.declared.name, mime_type=""
        )
        for each in settlement.load(session, ids - found.keys()).values()
        if each.declared and not each.for_workspace
    }
    return unfinished | {key: entry for key, entry in found.items() if entry.blob}
