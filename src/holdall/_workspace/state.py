"""A folder's state: what it last pushed or pulled, and what it is in the middle of.

It is a write-ahead log of JSON lines in `.holdall/`. Each line updates some of the tables of `State`. An
action is logged before it is taken, so a push or a pull can be killed at any point.
"""

import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from holdall._disk.program import Captured
from holdall._disk.root import Root
from holdall._disk.stamps import IS_POSIX, Stamp
from holdall._errors import LocalFileError, local_file
from holdall._locks import open_scratch
from holdall_service.protocol.names import UPLOADS_FOLDER
from holdall_service.protocol.paths import STATE_FOLDER

_FORMAT = 2
_SPARE_RECORDS = 1000
# In `State.open_folders`: leave the folder with the mode that it has.
KEEP_MODE = -1
# In `State.offered`: the session lacked the path; or it had it, but the record that said how has changed.
ABSENT, UNKNOWN = "absent", "unknown"


class Known(NamedTuple):
    """A known record: a path as this folder last pushed or pulled it. Any difference is a local edit."""

    type: Literal["file", "link", "folder", "upload"]
    """An upload is a session's attachment, which a pull writes read-only and a push never changes."""
    sha256: str
    """Of a file's bytes or a link's target."""
    mode: int
    base: int | list[str]
    """The session's version that the next change is conditional on, or 0 if there is none.

    A record from format 1 has instead a list of the hashes that the session's file may have.
    """
    stamp: list[int] | None = None
    """While the path has this stamp, it has this content. With None, the path must be read to tell."""
    kept_as: str | None = None
    """The path of its conflict copy, if its write lost a conflict. `base` is then that copy's version."""

    @property
    def is_in_session(self) -> bool:
        """Whether the session has a version of this folder's at this very path, which a push could delete."""
        return bool(self.base) and not self.kept_as

    @property
    def content(self) -> tuple[str, str, int]:
        return "file" if self.type == "upload" else self.type, self.sha256, self.mode


def mode_of(stamp: Stamp, known: Known | None) -> int:
    """The permission bits, never setuid. Windows has none, so there the known record's mode is kept."""
    if stamp.is_link:
        return 0
    if IS_POSIX:
        return stamp.mode & 0o777
    return known.mode if known else 0o755 if stamp.is_folder else 0o644


def reliable(seen: Stamp, clock: int, captured: Captured | None) -> list[int] | None:
    """The stamp to record, or None if a later change might not show in it.

    `seen` must have been taken before the file was read.
    """
    return list(seen) if seen.settled_by(clock) and not (captured and captured.may_change_unseen) else None


class State:
    """Each public dict is a table, stored under its attribute's name. Change them only through `update`."""

    def __init__(self, root: Root, workspace_id: str) -> None:
        self.files: dict[str, Known] = {}
        """The known record of each path."""
        self.sending: dict[str, dict[str, Any]] = {}
        """Requests with no response yet, by idempotency key: each path, and its record if committed."""
        self.conflicts: dict[str, str] = {}
        """Paths whose conflict no push has reported yet, each with its conflict copy's path or ""."""
        self.arriving: dict[str, list[Any]] = {}
        """Paths that a pull is about to write: [its draft, its new record]. For a removal, both are None."""
        self.open_folders: dict[str, int] = {}
        """Folders that a pull is creating, emptying or writing in, each with its final mode (-1: as it is).

        Their present mode or emptiness may be the pull's doing, so a push does not take it for an edit.
        """
        self.mounts: dict[str, int] = {}
        """The subfolders that are mount points, each with its device."""
        self.before_step: dict[str, list[int]] = {}
        """While `notes` has `in_step`: each held-back path (see `step`) with its stamp, or [] if deleted."""
        self.offered: dict[str, Any] = {}
        """What the session had at the last pull, where the known records do not tell (see `offers`).

        A path is added whenever its record changes, so a push or a killed pull cannot leave this untrue.
        """
        self.notes: dict[str, Any] = {}
        """Single values: `has_synced`, `in_step`, and `conflict_mark` for the names of conflict copies.

        `pulled` has the cursor and the `include` option of the last pull that ran to its end.
        """
        self._tables = dict(vars(self))
        self._root = root
        self._path = Path(root.path, STATE_FOLDER, f"workspace-{workspace_id}.jsonl")
        self._records = self._size = 0
        self._lock = threading.Lock()
        self.is_new = False
        if not self._load():
            self.is_new = not self.notes
            self.notes.setdefault("conflict_mark", secrets.token_hex(3))
            self._rewrite()

    @property
    def has_synced(self) -> bool:
        """Whether the folder has pushed or pulled before."""
        return "has_synced" in self.notes

    def mark_synced(self) -> None:
        self.update(notes={} if self.has_synced else {"has_synced": True})

    def note_step(self, before: Mapping[str, list[int]] | None) -> None:
        """Records the held-back paths. Pass None once no step has anything left to publish."""
        new = {path: stamp for path, stamp in (before or {}).items() if self.before_step.get(path) != stamp}
        flag_changes = (before is not None) != ("in_step" in self.notes)
        self.update(
            before_step=dict.fromkeys(self.before_step.keys() - (before or {}).keys()) | new,
            notes={"in_step": None if before is None else True} if flag_changes else {},
        )

    def update(self, **tables: Mapping[str, Any]) -> None:
        """Logs and applies changes to the named tables, atomically. A value of None removes its key."""
        with self._lock:
            if news := {name: new for name in tables if (new := _news(self._tables[name], tables[name]))}:
                with local_file("write", self._path), open_scratch(self._path) as file:
                    # A full disk may have cut the last line.
                    file.truncate(file.seek(self._size))
                    written = file.write(to_json(news) + b"\n")
                self._size += written
                self._apply(news)

    def tables(self) -> dict[str, dict[str, Any]]:
        return {name: dict(table) for name, table in self._tables.items()}

    def compact(self) -> None:
        if self._records > 1.5 * sum(map(len, self._tables.values())) + _SPARE_RECORDS:
            self._rewrite()

    def _apply(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        for name, changes in tables.items():
            table = self._tables[name]
            self._records += (
                sum(map(len, filter(None, changes.values()))) if name == "sending" else len(changes)
            )
            if table is self.files and "pulled" in self.notes:
                self._note_changed_records(changes)
            for key, record in changes.items():
                if record is None:
                    table.pop(key, None)
                else:
                    table[key] = Known._make(record) if table is self.files else record

    def _note_changed_records(self, changes: Mapping[str, Any]) -> None:
        """This is not logged, since loading the changes does it again."""
        for path, record in changes.items():
            if path in self.offered:
                # Having no record says the same. So short-lived files do not pile up between pulls.
                if record is None and self.offered[path] == ABSENT:
                    del self.offered[path]
            elif (old := self.files.get(path)) is None:
                self.offered[path] = ABSENT
            elif record is None or Known._make(record)._replace(stamp=old.stamp) != old:
                self.offered[path] = UNKNOWN

    def _load(self) -> bool:
        """Whether the file is whole and current. A kill can cut its last line, which nothing relied on."""
        with local_file("read", self._path), open_scratch(self._path) as file:
            *lines, torn = file.read().split(b"\n")
            self._size = file.tell()
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            if (stored := from_json(lines[0])["format"]) > _FORMAT:
                raise LocalFileError(f"{self._path} has format {stored}, from a later Holdall. Upgrade.")
            for line in lines[1:]:
                tables = from_json(line, cache_strings=False)
                self._apply(tables if stored == _FORMAT else self._upgraded(tables))
            return stored == _FORMAT and not torn
        # The file is new or damaged. An empty state is safe: every file is compared again, nothing is
        # deleted, and a difference is a conflict.
        for table in self._tables.values():
            table.clear()
        if lines or torn:
            self.notes["has_synced"] = True
        return False

    def _upgraded(self, line: Mapping[str, Any]) -> dict[str, Any]:
        """Format 1 had only files: a hash, an exec bit, a stamp, and the hash of an unconfirmed write."""

        def upgraded(
            path: str, sha256: str | None, executable: bool, stamp: Any, sending: str | None
        ) -> Known:
            found = self._root.stamp(path)
            is_as_before = found and found.is_file and IS_POSIX and bool(found.mode & 0o100) == executable
            return Known(
                type="upload" if path.startswith(f"{UPLOADS_FOLDER}/") else "file",
                sha256=sha256 if sha256 and sending is None else "",
                mode=mode_of(found, None) if found and is_as_before else 0o755 if executable else 0o644,
                base=[each for each in (sha256, sending) if each],
                stamp=stamp if sending is None else None,
            )

        files = {path: record and upgraded(path, *record) for path, record in line.items()}
        return {"files": files, "notes": {"has_synced": True} if files else {}}

    def _rewrite(self) -> None:
        temporary = self._path.with_suffix(".new")
        # Plain tuples take less than half the time to serialise.
        tables = self._tables | {"files": {path: tuple(known) for path, known in self.files.items()}}
        with local_file("write", self._path):
            with open_scratch(temporary) as file:
                file.truncate()
                size = file.write(to_json({"format": _FORMAT}) + b"\n" + to_json(tables) + b"\n")
            temporary.replace(self._path)
        self._records, self._size = sum(map(len, self._tables.values())), size


def _news(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: record for key, record in changes.items() if table.get(key) != record}
