"""Copying a SQLite database that may be in use.

The file and its journal are copied as a crash would leave them, and SQLite then recovers the copy. That takes
no lock, so it works even while a program holds the database exclusively. Only if writers keep spoiling the
copy is it made under a read lock, as any reader's query would be.
"""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from holdall._disk.passes import pieces, read_at, stamp_between_writes
from holdall._disk.root import Root
from holdall._disk.stamps import Stamp

WAL, JOURNAL = "-wal", "-journal"
SIDE_FILES = (WAL, JOURNAL, "-shm")

MAGIC = b"SQLite format 3\0"
# A journal starts with zeros until it is synced.
_JOURNAL_STARTS = (bytes.fromhex("d9d505f920a163d7"), bytes(8))
_WAL_STARTS = (bytes.fromhex("377f0682"), bytes.fromhex("377f0683"))
# A writer locks this byte before it changes the file, and until it has committed.
_PENDING_BYTE = 2**30
# The header has salts, which change whenever the write-ahead log starts over.
_WAL_HEADER_BYTES = 32
_ROUNDS = 3
_LOCK_SECONDS = 1
_UNLOCKED_SECONDS = 0.5


def is_database(root: Root, path: str, descriptor: int) -> bool:
    start = read_at(descriptor, 0, len(MAGIC))
    # A new database is empty until its first commit.
    return start == MAGIC if start else _first_bytes(root, path + JOURNAL, 8) in _JOURNAL_STARTS


def has_a_journal(root: Root, path: str) -> bool:
    return any((stamp := root.stamp(path + each)) and stamp.size for each in (WAL, JOURNAL))


def has_a_stray_journal(root: Root, path: str) -> bool:
    """Whether a path with no file has a journal, which SQLite would apply to any database put there."""
    return (
        _first_bytes(root, path + WAL, 4) in _WAL_STARTS
        or _first_bytes(root, path + JOURNAL, 8) == _JOURNAL_STARTS[0]
    )


def copy_committed(root: Root, path: str, descriptor: int, copy: str) -> None:
    """Leaves one file at `copy`, with all that had been committed when this call began."""
    for _ in range(_ROUNDS):
        deadline = time.monotonic() + _UNLOCKED_SECONDS
        while time.monotonic() < deadline:
            if _try_copy(root, path, descriptor, copy, is_locked=False):
                return recover(copy)
            time.sleep(0.005)
        with _read_lock(f"{root.path}/{path}") as is_locked:
            # Two tries: if the lock was taken while the log was idle, the log can still start over once.
            is_copied = is_locked and any(
                _try_copy(root, path, descriptor, copy, is_locked=True) for _ in range(2)
            )
        if is_copied:
            return recover(copy)
    raise OSError(errno.EBUSY, "a program kept it locked or changing")


def recover(path: str, *, durably: bool = False) -> None:
    """Has SQLite fold the journal into the database, which it does on opening and closing it."""
    import sqlite3

    if not any(os.path.exists(path + each) for each in (WAL, JOURNAL)):
        return
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("PRAGMA schema_version")
            # This pragma parses the schema, which may need a later SQLite.
            with suppress(sqlite3.Error):
                database.execute(f"PRAGMA synchronous = {'FULL' if durably else 'OFF'}")
    except sqlite3.Error as error:
        raise OSError(errno.EIO, f"SQLite cannot open it ({error})") from None
    if os.path.exists(path + WAL):
        raise OSError(errno.EBUSY, "its write-ahead log is in use or cannot be applied")


def _try_copy(root: Root, path: str, descriptor: int, copy: str, *, is_locked: bool) -> bool:
    """One attempt to copy the database and its journal. False if a writer may have spoiled the copy."""
    for each in SIDE_FILES:
        with suppress(FileNotFoundError):
            os.unlink(copy + each)
    before = stamp_between_writes(descriptor)
    wal_header = _first_bytes(root, path + WAL, _WAL_HEADER_BYTES)
    # Under a read lock, no writer has touched the database.
    journal = None if is_locked else root.stamp(path + JOURNAL)
    _copy(descriptor, copy)
    try:
        if len(wal_header) == _WAL_HEADER_BYTES:
            # Whatever a checkpoint wrote meanwhile is in the log too, unless that has started over.
            with root.opened(path + WAL) as (wal, _):
                _copy(wal, copy + WAL)
            return _first_bytes(root, path + WAL, _WAL_HEADER_BYTES) == wal_header
        if journal:
            with root.opened(path + JOURNAL) as (opened, _):
                _copy(opened, copy + JOURNAL)
    except FileNotFoundError:
        return False
    if is_locked:
        return True
    # A journal that is kept in memory has no file, but its writer's lock can be seen.
    if not journal and _is_being_written(descriptor):
        return False
    return _is_as_copied(descriptor, before, copy) and (not journal or root.stamp(path + JOURNAL) == journal)


def _is_being_written(descriptor: int) -> bool:
    """Tests for a writer's lock, and takes none.

    Byte 18 is 2 in WAL mode, where the database file holds only committed pages.
    """
    if sys.platform == "win32" or read_at(descriptor, 18, 1) == b"\2":
        return False
    try:
        os.lseek(descriptor, _PENDING_BYTE, os.SEEK_SET)
        os.lockf(descriptor, os.F_TEST, 1)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False


def _is_as_copied(descriptor: int, before: Stamp, copy: str) -> bool:
    if Stamp.of(os.fstat(descriptor)) != before:
        return False
    with open(copy, "rb") as file:
        is_same = all(file.read(len(piece)) == piece for piece in pieces(descriptor, 0, before.size))
    return is_same and Stamp.of(os.fstat(descriptor)) == before


@contextmanager
def _read_lock(path: str) -> Iterator[bool]:
    """Yields whether the lock was granted. SQLite's busy timeout polls too slowly to get between commits."""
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


def _first_bytes(root: Root, path: str, size: int) -> bytes:
    try:
        with root.opened(path) as (descriptor, _):
            return os.read(descriptor, size)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL):
            return b""
        raise
