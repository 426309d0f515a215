"""Drafting the next version of each path in a request, and a conflict copy of each write that lost."""

import itertools
from dataclasses import replace

from holdall_service.content.media_types import media_type
from holdall_service.content.members import Member, require_as_declared
from holdall_service.items.entries import Blob, FileEntry, hash_key, id_key
from holdall_service.items.work import Outcome, UploadItem
from holdall_service.operations.files import bundles
from holdall_service.operations.files.bundles import NewBundle
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.operations.workspace import reserved
from holdall_service.operations.workspace.tree import Tree
from holdall_service.protocol.errors import Code, Refusal, VersionConflict
from holdall_service.protocol.names import safe_name
from holdall_service.protocol.paths import conflict_path, unsafe_link_because
from holdall_service.protocol.workspaces import Change, Changes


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
        self._members = members
        self._bundle = bundle
        self.uploads = uploads
        self._staged = {each: upload.staged for each, upload in uploads.items() if upload.staged}
        hashes = [member.examined.sha256 for member in members.values()]
        hashes += [blob.sha256 for blob in self._staged.values()]
        self._stored = session.index.find([*map(id_key, ids.values()), *map(hash_key, hashes)])
        self._tree = Tree(session, ids, self._stored)
        self._new_blobs: dict[str, Blob] = {}
        self._entries: list[FileEntry] = []
        self._outcomes: dict[str, Outcome] = {}

    def apply(self, request: Changes) -> dict[int, Outcome]:
        """Returns what the drafted events do not tell, by each change's place in the request."""
        self._mark, self._node_id = request.conflict_mark, request.node_id
        changes, tree = request.changes, self._tree
        stale = [each for each in changes if not _is_as_expected(each, tree.latest(each.path))]
        # A deletion with `if_sha256` alone leaves other bytes in peace, and refuses nothing.
        refused = [each.path for each in stale if not each.delete or each.if_version is not None]
        if refused and not self._mark:
            raise VersionConflict(refused)
        self._stale = {each.path for each in stale}
        writes = [each for each in changes if not each.delete]
        self._reserved = reserved.among(self._session, writes)
        tree.load(each.path for each in writes if not (now := tree.current(each.path)) or now.form)

        # Deletions and folders first, so that the events never show a path as both a file and a folder.
        for change in changes:
            if change.delete:
                self._delete(change)
        lost = [
            (change, clash)
            for change in sorted(writes, key=lambda each: (0, each.path) if each.folder else (1, ""))
            if (clash := self._write(change))
        ]
        self._keep_copies(lost)
        self._settle_bytes()
        return {
            place: self._outcomes[each.path]
            for place, each in enumerate(changes)
            if each.path in self._outcomes
        }

    def _delete(self, change: Change) -> None:
        current = self._tree.current(change.path)
        if current and change.path not in self._stale:
            self._remove(current)
        else:
            self._leave(change.path, conflict=current is not None)

    def _write(self, change: Change) -> str | None:
        """If the write loses, returns the path at which it clashes."""
        path, tree = change.path, self._tree
        current, entry = tree.current(path), self._next_version(change, path)
        if held := self._reserved.get(path):
            if not self._mark:
                raise unusable(path, "it is reserved for an upload")
            if entry.form or held.sha256 != entry.content.sha256:
                return held.clash
            self._leave(path)
        elif current and _compared(current) == _compared(entry):
            self._leave(path)
        elif clash := self._file_and_folder(change, path):
            if not self._mark:
                raise Refusal(
                    Code.PATH_CONFLICT,
                    f"'{clash}' would be both a file and a folder. Delete one of them, or pull first.",
                )
            return clash
        elif path not in self._stale or (change.folder and not current):
            self._add(entry)
        elif current and current.form == entry.form == "folder":
            self._leave(path, conflict=True)
        else:
            return path
        return None

    def _file_and_folder(self, change: Change, path: str) -> str | None:
        current = self._tree.current(path)
        if current and not current.form:
            return None
        return self._tree.file_above(path) or (
            path if not change.folder and self._tree.has_children(path) else None
        )

    def _keep_copies(self, lost: list[tuple[Change, str]]) -> None:
        for attempt in itertools.count(1):
            if not lost:
                return
            mark = f"{self._mark}-{attempt}" if attempt > 1 else f"{self._mark}"
            paths = [
                conflict_path(change.path, clash=self._tree.file_above(change.path) or clash, mark=mark)
                for change, clash in lost
            ]
            self._tree.load(paths)
            lost = [each for each, path in zip(lost, paths, strict=True) if not self._copy(each[0], path)]

    def _copy(self, change: Change, path: str) -> bool:
        """False if that name is taken."""
        current = self._tree.current(path)
        if (current and not (change.folder and current.form == "folder")) or self._file_and_folder(
            change, path
        ):
            return False
        if change.link and (reason := unsafe_link_because(path, change.link)):
            raise unusable(change.path, f"it conflicts, and as a copy {reason}")
        self._add(self._next_version(change, path))
        self._outcomes[change.path] = Outcome(0, conflict=True, copy_sequence=self._draft.head.sequence)
        return True

    def _next_version(self, change: Change, path: str) -> FileEntry:
        blob, old, file_name = self._blob(change), self._tree.latest(path), path.rpartition("/")[2]
        settlement.check_limit(change.path, blob.size, self._draft.limits, "file_bytes")
        entry = FileEntry(
            change="created",
            attachment_id=self._tree.id_of(path),
            version=old.version + 1 if old else 1,
            first_version=old.first_version if old else 1,
            path=path,
            name=safe_name(change.name) if change.name else file_name,
            mime_type=media_type(blob.sniffed, file_name, None),
            blob=blob,
            form="folder" if change.folder else "link" if change.link else None,
            target=change.link,
            mode=None if change.link else change.mode,
            mtime_ns=change.mtime_ns,
            kind=change.kind,
            description=change.description,
        )
        if not entry.form:
            entry.executable = (
                change.executable if change.mode is None else bool(change.mode & 0o100)
            ) or None
        if old and old.present and old.form == entry.form:
            _inherit(entry, old, change)
        return entry

    def _add(self, entry: FileEntry) -> None:
        assert entry.path
        if (current := self._tree.current(entry.path)) and current.form != entry.form:
            # Those who follow files alone must hear that one is gone.
            self._remove(current)
            entry.version += 1
        if hash_key(entry.content.sha256) not in self._stored:
            entry.blob = self._new_blobs.setdefault(entry.content.sha256, entry.content)
        self._append(entry)

    def _remove(self, current: FileEntry) -> None:
        self._append(replace(current, change="deleted", version=current.version + 1))

    def _append(self, entry: FileEntry) -> None:
        entry.node_id = self._node_id
        self._tree.put(entry.relative_path, entry)
        self._entries.append(entry)
        self._draft.append(entry)

    def _leave(self, path: str, *, conflict: bool = False) -> None:
        latest = self._tree.latest(path)
        self._outcomes[path] = Outcome(latest.version if latest else 0, conflict)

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
        if stored := self._stored.get(hash_key(sha256)):
            return stored.content
        if offered is None:
            raise bundles.lost()
        if change.upload_id not in (None, offered.object_id):
            raise Refusal(
                Code.UPLOAD_EXPIRED, f"The bytes of '{change.path}' were purged. Upload them again."
            )
        return offered

    def _settle_bytes(self) -> None:
        """Keeps the bytes that the new entries name, and counts them."""
        draft, new = self._draft, self._new_blobs
        for upload_id, blob in self._staged.items():
            kept = blob.object_id == upload_id and new.get(blob.sha256) is blob
            settlement.take_staged(draft, self.uploads[upload_id], keep_object=kept)
        if self._bundle:
            self._bundle.adopt(draft, {each for each, blob in new.items() if blob.offset is not None})
        versions = sum(entry.change != "deleted" for entry in self._entries)
        size = sum(blob.size for blob in new.values())
        draft.require_room(files=versions, size=size)
        files = [entry.change for entry in self._entries if not entry.form]
        draft.head.files += files.count("created") - files.count("deleted")
        draft.head.versions += versions
        draft.head.stored_bytes += size


def unusable(path: str, reason: str) -> Refusal:
    return Refusal(Code.INVALID_PATH, f"The path {path[:200]!a} cannot be used: {reason}.")


def _is_as_expected(change: Change, latest: FileEntry | None) -> bool:
    if latest and latest.present:
        has_hash = change.if_sha256 is None or latest.content.sha256 in change.if_sha256
        return has_hash and change.if_version in (None, latest.version)
    return change.if_version in (None, 0, latest and latest.version)


def _inherit(entry: FileEntry, old: FileEntry, change: Change) -> None:
    """What a change does not say stays as it was."""
    entry.change, entry.kind = "updated", entry.kind or old.kind
    if not change.name:
        entry.name = old.name
    if change.description is None:
        entry.description = old.description
    if change.mode is None and old.mode is not None:
        entry.mode = old.mode
        if entry.executable != old.executable:
            # As `chmod +x` does, for those who may read it.
            entry.mode = old.mode | 0o100 | (old.mode & 0o444) >> 2 if entry.executable else old.mode & ~0o111


def _compared(entry: FileEntry) -> tuple[object, ...]:
    """A new time alone makes no version."""
    return entry.content.sha256, entry.form, entry.permissions, entry.name, entry.kind, entry.description
