"""Drafting the next version of each path in a request, and a conflict copy of each write that conflicts."""

import itertools

from holdall_service.content.charsets import declared_charset, fits
from holdall_service.content.media_types import media_type
from holdall_service.content.members import Member, require_as_declared
from holdall_service.items.entries import Blob, FileEntry, hash_key, id_key
from holdall_service.items.work import Outcome
from holdall_service.operations.files.bundled_commit import BundledCommit
from holdall_service.operations.files.files import is_id
from holdall_service.operations.files.ledger import Ledger
from holdall_service.operations.files.paths import unusable
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import patches, settlement
from holdall_service.operations.workspace import reserved
from holdall_service.operations.workspace.tree import Author, Tree, file_and_folder
from holdall_service.protocol.errors import Code, Refusal, VersionConflict, for_each_item
from holdall_service.protocol.names import safe_name
from holdall_service.protocol.paths import conflict_path, unsafe_link_because
from holdall_service.protocol.workspaces import Change, Changes


class MeetsLink(Exception):
    """A request that follows links has a write that must go through one."""


class Versioning:
    """For one attempt at one commit. `ids` has each path's attachment id."""

    def __init__(
        self,
        session: Session,
        draft: Draft,
        request: Changes,
        *,
        ids: dict[str, str],
        members: dict[str, Member],
        commit: BundledCommit,
    ) -> None:
        self._session = session
        self._draft = draft
        self._request = request
        self._mark = request.conflict_mark
        self._members = members
        self._commit = commit
        upload_ids = (each.upload_id for each in request.changes if each.upload_id and is_id(each.upload_id))
        self.uploads = settlement.load(session, upload_ids)
        self._staged = {each: upload.staged for each, upload in self.uploads.items() if upload.staged}
        bases = (each.base for each in self.uploads.values() if each.base)
        staged_keys = (hash_key(blob.sha256) for blob in (*self._staged.values(), *bases))
        found = session.index.find([*map(id_key, ids.values()), *commit.hash_keys, *staged_keys])
        self.ledger = Ledger(session, draft, found)
        self._tree = Tree(
            session, ids, found, ledger=self.ledger, author=Author(request.node_id, request.push_id)
        )
        self._stale: set[str] = set()
        self._reserved: dict[str, reserved.Reserved] = {}
        self._outcomes: dict[str, Outcome] = {}

    def apply(self) -> dict[int, Outcome]:
        """Drafts the changes. Returns the outcomes of those with no event at their path, by position."""
        changes, tree = self._request.changes, self._tree
        writes = [each for each in changes if not each.delete]
        tree.load(each.path for each in writes if not (now := tree.current(each.path)) or now.form)
        if self._request.follow and any(tree.meets_link(each.path) for each in writes):
            raise MeetsLink
        stale = [each for each in changes if not _is_as_expected(each, tree.latest(each.path))]
        # A deletion with only `if_sha256` skips a file that has other bytes, and does not fail the request.
        refused = [each.path for each in stale if not each.delete or each.if_version is not None]
        if refused and not self._mark:
            raise VersionConflict(refused)
        self._stale = {each.path for each in stale}
        self._reserved = reserved.among(self._session, {each.path: each.folder for each in writes})

        # Deletions and folders first, so that the events never show a path as both a file and a folder.
        for change in changes:
            if change.delete:
                self._delete(change)
        places = {each.path: place for place, each in enumerate(changes)}
        writes.sort(key=lambda each: (0, each.path) if each.folder else (1, ""))
        clashes = for_each_item(writes, self._write, place_of=lambda each: places[each.path])
        self._add_conflict_copies(
            [(each, clash) for each, clash in zip(writes, clashes, strict=True) if clash]
        )
        for upload_id, blob in self._staged.items():
            kept = blob.object_id == upload_id and self.ledger.keeps(blob)
            settlement.take_staged(self._draft, self.uploads[upload_id], keep_object=kept)
        return {places[path]: outcome for path, outcome in self._outcomes.items()}

    def _delete(self, change: Change) -> None:
        current = self._tree.current(change.path)
        if current and change.path not in self._stale:
            self._tree.remove(current)
        else:
            self._leave_unchanged(change.path, conflict=current is not None)

    def _write(self, change: Change) -> str | None:
        """If the write needs a conflict copy, returns the path at which it clashes."""
        path, tree = change.path, self._tree
        current, entry = tree.current(path), self._next_version(change, path)
        if held := self._reserved.get(path):
            if not self._mark:
                raise unusable(path, "it is reserved for an upload")
            if entry.form or held.sha256 != entry.content.sha256:
                return held.clash
            self._leave_unchanged(path)
        elif (
            current
            and current.is_same_as(entry)
            and (not change.mime_type or current.mime_type == entry.mime_type)
        ):
            self._leave_unchanged(path)
        elif clash := tree.clash(path, is_folder=change.folder) or self._unseen_folder(change, current):
            if not self._mark:
                raise file_and_folder(clash)
            return clash
        elif path not in self._stale or (change.folder and not current):
            tree.add(entry)
        elif current and current.form == entry.form == "folder":
            self._leave_unchanged(path, conflict=True)
        else:
            return path
        return None

    def _unseen_folder(self, change: Change, current: FileEntry | None) -> str | None:
        """An empty folder gives way only to a push, or to a write that names its version."""
        is_blind = not self._mark and change.if_version is None and not change.folder
        return change.path if is_blind and current and current.form == "folder" else None

    def _add_conflict_copies(self, conflicting: list[tuple[Change, str]]) -> None:
        for attempt in itertools.count(1):
            if not conflicting:
                return
            mark = f"{self._mark}-{attempt}" if attempt > 1 else f"{self._mark}"
            paths = [
                conflict_path(change.path, clash=self._tree.file_above(change.path) or clash, mark=mark)
                for change, clash in conflicting
            ]
            self._tree.load(paths)
            conflicting = [
                each
                for each, path in zip(conflicting, paths, strict=True)
                if not self._try_conflict_copy(each[0], path)
            ]

    def _try_conflict_copy(self, change: Change, path: str) -> bool:
        """Stores the change as a conflict copy at `path`. False if that path is taken."""
        current = self._tree.current(path)
        if (current and not (change.folder and current.form == "folder")) or self._tree.clash(
            path, is_folder=change.folder
        ):
            return False
        if change.link and (reason := unsafe_link_because(path, change.link)):
            raise unusable(change.path, f"it conflicts, and as a copy {reason}")
        self._tree.add(self._next_version(change, path))
        self._outcomes[change.path] = Outcome(0, conflict=True, copy_sequence=self._draft.head.sequence)
        return True

    def _next_version(self, change: Change, path: str) -> FileEntry:
        blob, old, file_name = self._blob(change), self._tree.latest(path), path.rpartition("/")[2]
        settlement.check_limit(change.path, blob.size, self._draft.limits, "file_bytes")
        entry = FileEntry(
            change="created",
            attachment_id="",
            path=path,
            name=safe_name(change.name) if change.name else file_name,
            mime_type=media_type(blob.sniffed, file_name, change.mime_type),
            charset=declared_charset(change.mime_type),
            blob=blob,
            form="folder" if change.folder else "link" if change.link else None,
            target=change.link,
            mode=None if change.link else change.mode,
            mtime_ns=change.mtime_ns,
            kind=change.kind,
            description=change.description,
            extra=change.metadata or None,
        )
        if not entry.form:
            entry.executable = (
                change.executable if change.mode is None else bool(change.mode & 0o100)
            ) or None
        if old and old.present and old.form == entry.form:
            _inherit(entry, old, change)
        return entry

    def _leave_unchanged(self, path: str, *, conflict: bool = False) -> None:
        latest = self._tree.latest(path)
        self._outcomes[path] = Outcome(latest.version if latest else 0, conflict)

    def _blob(self, change: Change) -> Blob:
        if change.upload_id is None:
            return self._commit.blob_of(self._members[change.path], self.ledger)
        if (staged := self._staged.get(change.upload_id)) is None:
            raise Refusal(
                Code.UPLOAD_NOT_FOUND,
                f"'{change.path}' names no `staged` upload. It may be unfinished, used or expired.",
            )
        require_as_declared(change, change.path, size=staged.size, sha256=staged.sha256)
        if staged.object_id != change.upload_id and not self.ledger.stored(staged.sha256):
            raise Refusal(
                Code.UPLOAD_EXPIRED, f"The bytes of '{change.path}' were purged. Upload them again."
            )
        base = self.uploads[change.upload_id].base
        if base and self.ledger.stored(base.sha256) != base and not self.ledger.stored(staged.sha256):
            raise patches.base_is_gone()
        return staged


def _is_as_expected(change: Change, latest: FileEntry | None) -> bool:
    if latest and latest.present:
        has_hash = change.if_sha256 is None or latest.content.sha256 in change.if_sha256
        return has_hash and change.if_version in (None, latest.version)
    return change.if_version in (None, 0, latest and latest.version)


def _inherit(entry: FileEntry, old: FileEntry, change: Change) -> None:
    """Fields that the change leaves out keep their previous values."""
    entry.kind = entry.kind or old.kind
    # A push declares no type. An edit keeps the file's encoding, unless its bytes show a conversion.
    is_unedited = entry.content.sha256 == old.content.sha256
    if old.charset and not change.mime_type and (is_unedited or fits(old.charset, entry.content.encoding)):
        entry.charset = old.charset
    if change.metadata is None:
        entry.extra = old.extra
    if not change.name:
        entry.name = old.name
    if change.description is None:
        entry.description = old.description
    if change.mode is None and change.executable is None:
        entry.executable = old.executable
    if change.mode is None and old.mode is not None:
        entry.mode = old.mode
        if entry.executable != old.executable:
            # As `chmod +x` does, for those who may read it.
            entry.mode = old.mode | 0o100 | (old.mode & 0o444) >> 2 if entry.executable else old.mode & ~0o111
