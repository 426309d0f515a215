"""What is at each workspace path while a commit is drafted: stored entries and drafted ones."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from holdall_service.items.entries import FileEntry, folder_key, id_key
from holdall_service.operations.files.ledger import Ledger
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.history import Action
from holdall_service.protocol.paths import all_folders_of, folders_of


class Author(NamedTuple):
    node_id: str | None
    batch: str | None
    action: Action | None = None


class Tree:
    """Knows only the paths that it was given or has loaded, so that many paths cost one index lookup."""

    def __init__(
        self,
        session: Session,
        ids: dict[str, str],
        latest: dict[str, FileEntry],
        *,
        ledger: Ledger,
        author: Author,
    ) -> None:
        self._ledger = ledger
        self._author = author
        self._session = session
        self._ids = dict(ids)
        self._latest = {path: latest[id_key(each)] for path, each in ids.items() if id_key(each) in latest}
        self._ever_had_children: set[str] = set()
        self._drafted: set[str] = set()
        self._drafted_folders: set[str] = set()

    def load(self, paths: Iterable[str]) -> None:
        """Reads what `clash` needs for these paths."""
        paths = set(paths)
        folders = all_folders_of(paths)
        ids = {path: self._session.head.path_id(path) for path in (paths | folders) - self._ids.keys()}
        found = self._session.index.find([*map(id_key, ids.values()), *map(folder_key, paths)])
        self._ids |= ids
        self._latest |= {path: found[id_key(each)] for path, each in ids.items() if id_key(each) in found}
        self._ever_had_children.update(path for path in paths if folder_key(path) in found)

    def latest(self, path: str) -> FileEntry | None:
        return self._latest.get(path)

    def current(self, path: str) -> FileEntry | None:
        entry = self._latest.get(path)
        return entry if entry and entry.present else None

    def add(self, entry: FileEntry) -> None:
        """Drafts the entry as its path's next version."""
        path = entry.relative_path
        if (current := self.current(path)) and current.form != entry.form:
            # The path changes type. Delete first, so that readers of file events alone see a file go.
            self.remove(current)
        old = self.latest(path)
        entry.attachment_id = self._ids[path]
        entry.change = "updated" if old and old.present else "created"
        entry.version, entry.first_version = (old.version + 1, old.first_version) if old else (1, 1)
        self._append(entry)
        if path.rpartition("/")[0] not in self._drafted_folders:
            self._drafted_folders.update(folders_of(path))

    def remove(self, current: FileEntry) -> None:
        self._append(replace(current, change="deleted", version=current.version + 1, came_from=None))

    def _append(self, entry: FileEntry) -> None:
        entry.node_id, entry.batch, entry.action = self._author
        self._ledger.add(entry, replacing=self.current(entry.relative_path))
        self._latest[entry.relative_path] = entry
        self._drafted.add(entry.relative_path)

    def clash(self, path: str, *, is_folder: bool) -> str | None:
        """The path that would be both a file and a folder if this one were written."""
        current = self.current(path)
        if current and not current.form:
            return None
        return self.file_above(path) or (path if not is_folder and self._has_children(path) else None)

    def file_above(self, path: str) -> str | None:
        """The file or link that has the name of one of the path's folders."""
        for folder in folders_of(path):
            if (entry := self.current(folder)) and entry.form != "folder":
                return folder
        return None

    def meets_link(self, path: str) -> bool:
        entry = self.current(path) or self.current(self.file_above(path) or "")
        return entry is not None and entry.form == "link"

    def _has_children(self, path: str) -> bool:
        if path in self._drafted_folders:
            return True
        # The index knows only that a folder once had entries. That is rare enough to read the manifest for.
        return path in self._ever_had_children and any(
            each.path and each.path not in self._drafted for each in self._manifest.entries(path)
        )

    @cached_property
    def _manifest(self) -> Manifest:
        return Manifest(self._session)


def file_and_folder(path: str) -> Refusal:
    return Refusal(
        Code.PATH_CONFLICT, f"'{path}' would be both a file and a folder. Delete one of them, or pull first."
    )
