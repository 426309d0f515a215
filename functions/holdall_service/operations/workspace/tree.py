"""What is at each workspace path while a commit is drafted: stored entries and drafted ones."""

from collections.abc import Iterable
from functools import cached_property

from holdall_service.items.entries import FileEntry, folder_key, id_key
from holdall_service.operations.store.session import Session
from holdall_service.protocol.paths import all_folders_of, folders_of


class Tree:
    """Knows only the paths that it was given or has loaded, so that many paths cost one index lookup."""

    def __init__(self, session: Session, ids: dict[str, str], latest: dict[str, FileEntry]) -> None:
        self._session = session
        self._ids = dict(ids)
        self._latest = {path: latest[id_key(each)] for path, each in ids.items() if id_key(each) in latest}
        self._ever_had_children: set[str] = set()
        self._drafted: set[str] = set()
        self._drafted_folders: set[str] = set()

    def load(self, paths: Iterable[str]) -> None:
        """Reads what `file_above` and `has_children` need for these paths."""
        paths = set(paths)
        folders = all_folders_of(paths)
        ids = {path: self._session.head.derive("path", path) for path in (paths | folders) - self._ids.keys()}
        found = self._session.index.find([*map(id_key, ids.values()), *map(folder_key, paths)])
        self._ids |= ids
        self._latest |= {path: found[id_key(each)] for path, each in ids.items() if id_key(each) in found}
        self._ever_had_children.update(path for path in paths if folder_key(path) in found)

    def id_of(self, path: str) -> str:
        return self._ids[path]

    def latest(self, path: str) -> FileEntry | None:
        return self._latest.get(path)

    def current(self, path: str) -> FileEntry | None:
        entry = self._latest.get(path)
        return entry if entry and entry.present else None

    def put(self, path: str, entry: FileEntry) -> None:
        self._latest[path] = entry
        self._drafted.add(path)
        if entry.present and path.rpartition("/")[0] not in self._drafted_folders:
            self._drafted_folders.update(folders_of(path))

    def file_above(self, path: str) -> str | None:
        """The file or link that has the name of one of the path's folders."""
        for folder in folders_of(path):
            if (entry := self.current(folder)) and entry.form != "folder":
                return folder
        return None

    def has_children(self, path: str) -> bool:
        if path in self._drafted_folders:
            return True
        # The index knows only that a folder once had entries. That is rare enough to read the log for.
        return path in self._ever_had_children and not self._drafted.issuperset(
            self._stored_under.get(path, ())
        )

    @cached_property
    def _stored_under(self) -> dict[str, list[str]]:
        under: dict[str, list[str]] = {}
        for entry in self._session.log.files_at(self._session.head.sequence).values():
            for folder in folders_of(entry.path or ""):
                under.setdefault(folder, []).append(entry.relative_path)
        return under
