"""Drafting the next version of each path in a request."""

from dataclasses import replace

from holdall_service.content.media_types import media_type
from holdall_service.content.members import Member, require_as_declared
from holdall_service.operations import bundles, settlement
from holdall_service.operations.bundles import NewBundle
from holdall_service.operations.draft import Draft
from holdall_service.operations.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.names import safe_name
from holdall_service.protocol.paths import folders_of
from holdall_service.protocol.workspaces import Change, Changes
from holdall_service.stored.entries import Blob, FileEntry, folder_key, hash_key, id_key
from holdall_service.stored.work import UploadItem


class Versioning:
    """For one attempt at one commit. `ids` has each path's attachment id."""

    def __init__(
        self,
        session: Session,
        draft: Draft,
        ids: dict[str, str],
        members: dict[str, Member],
        bundle: NewBundle | None,
        uploads: dict[str, UploadItem],
    ) -> None:
        self._session = session
        self._draft = draft
        self._ids = ids
        self._members = members
        self._bundle = bundle
        self.uploads = uploads
        self._staged = {each: upload.staged for each, upload in uploads.items() if upload.staged}
        hashes = [member.examined.sha256 for member in members.values()]
        hashes += [blob.sha256 for blob in self._staged.values()]
        self.latest = session.index.find([*map(id_key, ids.values()), *map(hash_key, hashes)])
        self._new_blobs: dict[str, Blob] = {}

    def apply(self, request: Changes) -> None:
        # Deletions first, so that the events never show a path as both a file and a folder.
        drafted = [self._deletion(each) for each in request.changes if each.delete]
        drafted += [self._write(each) for each in request.changes if not each.delete]
        entries = [entry for entry in drafted if entry]
        self._require_no_file_is_a_folder(entries)
        for upload_id, blob in self._staged.items():
            kept = blob.object_id == upload_id and self._new_blobs.get(blob.sha256) is blob
            settlement.take_staged(self._draft, self.uploads[upload_id], keep_object=kept)
        if self._bundle:
            used = {each for each, blob in self._new_blobs.items() if blob.offset is not None}
            self._bundle.claim(self._draft, used)
        self._count(entries)
        for entry in entries:
            entry.node_id = request.node_id
            self._draft.append(entry)

    def _previous(self, path: str) -> FileEntry | None:
        return self.latest.get(id_key(self._ids[path]))

    def _deletion(self, change: Change) -> FileEntry | None:
        old = self._previous(change.path)
        if not (old and old.listed) or (
            change.if_sha256 is not None and old.content.sha256 not in change.if_sha256
        ):
            return None
        return replace(old, change="deleted", version=old.version + 1)

    def _write(self, change: Change) -> FileEntry | None:
        blob, old = self._blob(change), self._previous(change.path)
        settlement.check_limit(change.path, blob.size, self._draft.limits, "file_bytes")
        current = old if old and old.listed else None
        file_name = change.path.rpartition("/")[2]
        entry = FileEntry(
            change="updated" if current else "created",
            attachment_id=self._ids[change.path],
            version=old.version + 1 if old else 1,
            first_version=old.first_version if old else 1,
            path=change.path,
            name=safe_name(change.name) if change.name else current.name if current else file_name,
            mime_type=media_type(blob.sniffed, file_name, None),
            blob=blob,
            executable=change.executable or None,
            kind=change.kind or (current.kind if current else None),
            description=current.description if current and change.description is None else change.description,
        )
        return None if current and _looks(current) == _looks(entry) else entry

    def _blob(self, change: Change) -> Blob:
        offered: Blob | None
        if change.upload_id is None:
            sha256 = self._members[change.path].examined.sha256
            offered = self._bundle.blobs.get(sha256) if self._bundle else None
        elif offered := self._staged.get(change.upload_id):
            sha256 = offered.sha256
            require_as_declared(change, change.path, size=offered.size, sha256=sha256)
        else:
            raise Refusal(
                Code.UPLOAD_NOT_FOUND,
                f"'{change.path}' names no `staged` upload. It may be unfinished, used or expired.",
            )
        if stored := self.latest.get(hash_key(sha256)):
            return stored.content
        if sha256 not in self._new_blobs:
            if offered is None:
                raise bundles.lost()
            if change.upload_id not in (None, offered.object_id):
                raise Refusal(
                    Code.UPLOAD_EXPIRED, f"The bytes of '{change.path}' were purged. Upload them again."
                )
            self._new_blobs[sha256] = offered
        return self._new_blobs[sha256]

    def _require_no_file_is_a_folder(self, entries: list[FileEntry]) -> None:
        created = {entry.relative_path for entry in entries if entry.change == "created"}
        deleted = {entry.relative_path for entry in entries if entry.change == "deleted"}
        folders = {
            folder
            for parent in {each.rpartition("/")[0] for each in created}
            for folder in folders_of(parent + "/")
        }
        as_files = {id_key(self._session.head.derive("path", folder)): folder for folder in folders - deleted}
        found = self._session.index.find([*as_files, *map(folder_key, created)])
        clashes = created & folders | {
            as_files[key] for key in as_files.keys() & found.keys() if found[key].listed
        }
        # The index knows only that a folder once had files. That is rare enough to read the log for.
        if once_folders := {path for path in created if folder_key(path) in found}:
            for entry in self._session.log.files_at(self._session.head.sequence).values():
                if entry.path and entry.path not in deleted:
                    clashes |= once_folders.intersection(folders_of(entry.path))
        if clashes:
            raise Refusal(
                Code.PATH_CONFLICT,
                f"'{min(clashes)}' would be both a file and a folder. Delete one of them, or pull first.",
            )

    def _count(self, entries: list[FileEntry]) -> None:
        head, changes = self._draft.head, [entry.change for entry in entries]
        versions, size = (
            len(changes) - changes.count("deleted"),
            sum(blob.size for blob in self._new_blobs.values()),
        )
        self._draft.require_room(files=versions, size=size)
        head.files += changes.count("created") - changes.count("deleted")
        head.versions += versions
        head.stored_bytes += size


def _looks(entry: FileEntry) -> tuple[object, ...]:
    return entry.content.sha256, entry.executable, entry.name, entry.kind, entry.description
