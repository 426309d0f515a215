"""Copying a SQLite database that may be in use.

The file and its journal are copied as a crash would leave them, and SQLite then recovers the copy. That takes
no lock, so it works even while a program holds the database exclusively. Only if writers keep spoiling the
copy is it made under a read lock, as any reader's query would be.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from holdall._disk.passes import kept_changing, pieces, stamp_between_writes
from holdall._disk.root import Root
from holdall._disk.stamps import Stamp

WAL, JOURNAL = "-wal", "-journal"
SIDE_FILES = (WAL, JOURNAL, "-shm")

_MAGIC = b"SQLite format 3\0"
# A journal starts with zeros until it is synced.
_JOURNAL_STARTS = (bytes.fromhex("d9d505f920a163d7"), bytes(8))
# It has salts, which change whenever the log starts over.
_WAL_HEADER_BYTES = 32
_ROUNDS = 4
_LOCK_SECONDS = 1


def is_database(root: Root, path: str, descriptor: int) -> bool:
    start = b"".join(pieces(descriptor, 0, len(_MAGIC)))
    # A new database is empty until its first commit.
    return start == _MAGIC if start else _start(root, path + JOURNAL, 8) in _JOURNAL_STARTS


def has_a_journal(root: Root, path: str) -> bool:
    return any((stamp := root.stamp(path + each)) and stamp.size for each in (WAL, JOURNAL))


def copy_committed(root: Root, path: str, descriptor: int, copy: str) -> None:
    """Leaves one file at `copy`, with all that had been committed when this call began."""
    for _ in range(_ROUNDS):
        if _copied(root, path, descriptor, copy, is_locked=False):
            return recover(copy)
        with _read_lock(f"{root.path}/{path}") as is_locked:
            # A lock that is taken while the log is idle lets it start over once.
            is_copied = is_locked and any(
                _copied(root, path, descriptor, copy, is_locked=True) for _ in range(2)
            )
        if is_copied:
            return recover(copy)
    raise kept_changing()


def recover(path: str, *, durably: bool = False) -> None:
    """Has SQLite fold the journal into the database, which it does on opening and closing it."""
    import sqlite3

    if not any(os.path.exists(path + each) for each in (WAL, JOURNAL)):
        return
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("PRAGMA schema_version")
            # This one parses the schema, which may need a later SQLite.
            with suppress(sqlite3.Error):
                database.execute(f"PRAGMA synchronous = {'FULL' if durably else 'OFF'}")
    except sqlite3.Error as error:
        raise OSError(errno.EIO, f"SQLite cannot open it ({error})") from None
    if os.path.exists(path + WAL):
        raise OSError(errno.EBUSY, "its write-ahead log is in use or cannot be applied")


def _copied(root: Root, path: str, descriptor: int, copy: str, *, is_locked: bool) -> bool:
    for each in SIDE_FILES:
        with suppress(FileNotFoundError):
            os.unlink(copy + each)
    before = stamp_between_writes(descriptor)
    wal_header = _start(root, path + WAL, _WAL_HEADER_BYTES)
    # Under a read lock, no writer has touched the database.
    journal = None if is_locked else root.stamp(path + JOURNAL)
    _copy(descriptor, copy)
    try:
        if len(wal_header) == _WAL_HEADER_BYTES:
            # Whatever a checkpoint wrote meanwhile is in the log too, unless that has started over.
            with root.opened(path + WAL) as (wal, _):
                _copy(wal, copy + WAL)
            return _start(root, path + WAL, _WAL_HEADER_BYTES) == wal_header
        if journal:
            with root.opened(path + JOURNAL) as (opened, _):
                _copy(opened, copy + JOURNAL)
    except FileNotFoundError:
        return False
    if is_locked:
        return True
    if not journal and _start(root, path, 19).endswith(b"\1") and _is_as_copied(descriptor, before, copy):
        # A journal that is kept in memory does not show. Waiting for the lock lets its commit end.
        with _read_lock(f"{root.path}/{path}"):
            return Stamp.of(os.fstat(descriptor)) == before
    return _is_as_copied(descriptor, before, copy) and (not journal or root.stamp(path + JOURNAL) == journal)


def _is_as_copied(descriptor: int, before: Stamp, copy: str) -> bool:
    if Stamp.of(os.fstat(descriptor)) != before:
        return False
    with open(copy, "rb") as file:
        is_same = all(file.read(len(piece)) == piece for piece in pieces(descriptor, 0, before.size))
    return is_same and Stamp.of(os.fstat(descriptor)) == before


@contextmanager
def _read_lock(path: str) -> Iterator[bool]:
    """Yields whether it was granted. SQLite's own waiting is too slow to get between quick commits."""
    import sqlite3
    from pathlib import Path

    deadline = time.monotonic() + _LOCK_SECONDS
    try:
        database = sqlite3.connect(
            f"{Path(path).as_uri()}?mode=ro", uri=True, timeout=0, isolation_level=None
        )
    except sqlite3.Error:
        yield False
        return
    with closing(database):
        database.execute("BEGIN")
        is_locked = False
        while not is_locked and time.monotonic() < deadline:
            try:
                database.execute("PRAGMA schema_version").fetchall()
                is_locked = database.in_transaction
            except sqlite3.Error as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    break
                time.sleep(0.0002)
        yield is_locked


def _copy(descriptor: int, to: str) -> None:
    with open(to, "wb") as file:
        file.writelines(pieces(descriptor, 0, os.fstat(descriptor).st_size))


def _start(root: Root, path: str, size: int) -> bytes:
    try:
        with root.opened(path) as (descriptor, _):
            return os.read(descriptor, size)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL):
            return b""
        raise
