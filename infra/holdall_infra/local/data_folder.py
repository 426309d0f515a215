"""Local mode's data folder. Each write to moto's memory is saved here before its caller gets a response."""

import json
import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FORMAT = 1


class LocalModeError(Exception):
    """Local mode cannot start. The message says why."""


def _require_ours(path: Path) -> None:
    """These names are overwritten or emptied, so they must not be someone else's."""
    if not (path / "records.db").exists():
        for name in ("bytes", "dev.json", "service.log"):
            if (path / name).exists():
                raise LocalModeError(
                    f"{path} has a '{name}' that is not Holdall's. Choose another --data-dir."
                )


class DataFolder:
    """JSON records by kind and key, in SQLite, and the bucket's bytes as files beside them."""

    def __init__(self, path: Path) -> None:
        self.bytes_dir = path / "bytes"
        self._lock = threading.Lock()
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            _require_ours(path)
            (path / "records.db").touch(mode=0o600)
            self.bytes_dir.mkdir(mode=0o700, exist_ok=True)
            if path.name.startswith(".") and not (path / ".gitignore").exists():
                (path / ".gitignore").write_text("*\n")
        except OSError as error:
            raise LocalModeError(f"Cannot use the data folder {path}: {error.strerror}.") from error
        self._db = sqlite3.connect(path / "records.db", timeout=0, check_same_thread=False)
        try:
            self._prepare()
        except sqlite3.Error as error:
            self._db.close()
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise LocalModeError(
                    f"Another `holdall dev` is using {path}. Stop it, or choose another --data-dir."
                ) from None
            raise LocalModeError(f"Cannot read {path / 'records.db'}: {error}.") from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def read(self, kind: str) -> dict[str, Any]:
        with self._lock:
            rows = self._db.execute("SELECT key, value FROM records WHERE kind = ?", [kind]).fetchall()
        return {key: json.loads(value) for key, value in rows}

    def write(self, kind: str, changes: Mapping[str, Any]) -> set[str]:
        """Records all the changes or none, and returns the keys that were there before. None deletes."""
        with self._lock, self._db:
            remove = "DELETE FROM records WHERE kind = ? AND key = ?"
            existed = {key for key in changes if self._db.execute(remove, [kind, key]).rowcount}
            rows = [(kind, key, json.dumps(value)) for key, value in changes.items() if value is not None]
            self._db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
        return existed

    def _prepare(self) -> None:
        # The lock keeps a second process out. Deleted records are overwritten, and leave no journal.
        self._db.executescript("""
            PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = TRUNCATE;
            PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;
            BEGIN EXCLUSIVE;
            CREATE TABLE IF NOT EXISTS records (kind, key, value, PRIMARY KEY (kind, key));
            COMMIT;
        """)
        [stored] = self._db.execute("PRAGMA user_version").fetchone()
        if stored > _FORMAT:
            self._db.close()
            raise LocalModeError(f"The data folder has format {stored}, from a later Holdall. Upgrade.")
        self._db.execute(f"PRAGMA user_version = {_FORMAT}")
