"""The paths under `attachments/` at which a pull puts uploads and cited versions."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from holdall_service.items.entries import FileEntry, id_key
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.protocol.names import UPLOADS_FOLDER, upload_path
from holdall_service.protocol.workspaces import Change

_UNDER_AN_ID = re.compile(rf"{UPLOADS_FOLDER}/([0-9a-f]{{32}})(?:/v([0-9]{{1,9}}))?(?:/|$)")


class Reserved(NamedTuple):
    clash: str
    """The change's own path, or the reserved path that the change would use as a folder."""
    sha256: str | None
    """The hash of the upload that belongs at exactly the change's path, if there is one."""


def among(session: Session, writes: Iterable[Change]) -> dict[str, Reserved]:
    """The writes that clash with a reserved path, by their own path."""
    under = [(change, match) for change in writes if (match := _UNDER_AN_ID.match(change.path))]
    attachments = _attachments(session, {match[1] for _, match in under}) if under else {}
    reserved = {}
    for change, match in under:
        if (attachment := attachments.get(match[1])) is None:
            continue
        if attachment.path:
            own_paths = [replace(attachment, version=int(match[2] or 1)).cited_path]
        else:
            own_paths = [upload_path(attachment.attachment_id, attachment.name), attachment.cited_path]
        for own in own_paths:
            if f"{change.path}/".startswith(f"{own}/"):
                is_upload = own == change.path and attachment.blob and not attachment.path
                reserved[change.path] = Reserved(own, attachment.content.sha256 if is_upload else None)
            elif own.startswith(f"{change.path}/") and not change.folder:
                reserved[change.path] = Reserved(change.path, None)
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
