"""What the reader process runs: it serves pickled calls from its standard input, until that is closed."""

import errno
import itertools
import os
import pickle
import sys
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from holdall._disk import databases
from holdall._disk.passes import (
    HEAD_BYTES,
    Pass,
    confirmed_pass,
    one_pass,
    pieces,
    read_at,
    stamp_between_writes,
)
from holdall._disk.root import Root
from holdall._disk.stamps import Stamp, has_a_writer

if TYPE_CHECKING:
    from holdall._disk.drafts import Wanted, Written
    from holdall._disk.patching import Outline


class Captured(NamedTuple):
    """The content that a file had at one moment."""

    stamp: Stamp
    """Its size is that of the bytes captured."""
    sha256: str
    head: bytes
    """The first `HEAD_BYTES`, and so all of a small file."""
    copy: str | None
    """The path of a temporary copy of a large file, if one was made. Otherwise read the file itself."""
    may_change_unseen: bool
    """It is open for writing, and a write through a memory map can leave its stamp alone."""
    outline: "Outline | None"
    """Only a large file that should be sent as a patch has one."""


class Program:
    """The calls that `Reader` can make. `scratch` is a folder for temporary copies."""

    def __init__(self, root: Root, scratch: str) -> None:
        self._root = root
        self._copies = (f"{scratch}/{os.getpid()}-{number}" for number in itertools.count())
        self._scratch = scratch

    def capture(self, path: str, clock: int, as_copy: bool, versioned: set[str] | None) -> Captured:
        with self._root.opened(path) as (descriptor, stamp):
            has_writer = has_a_writer(descriptor)
            is_database = databases.is_database(self._root, path, descriptor)
            is_in_use = has_writer or (is_database and databases.has_a_journal(self._root, path))
            outlined = versioned is not None and _suits_a_patch(descriptor, stamp.size, path in versioned)
            if stamp.settled_by(clock) and not (is_in_use or as_copy):
                read = one_pass(
                    descriptor,
                    stamp if has_writer is False else stamp_between_writes(descriptor),
                    outlined=outlined,
                )
                if read.was_still and read.stamp == stamp:
                    return Captured(stamp, read.sha256, read.head, None, False, read.outline)
            copy = self._new_copy() if as_copy or is_database else None
            try:
                if copy and is_database:
                    read = self._database(path, descriptor, copy, outlined=outlined)
                else:
                    read = confirmed_pass(descriptor, copy=copy, outlined=outlined)
            except OSError:
                _discard(copy)
                raise
        if read.stamp.size <= HEAD_BYTES:
            _discard(copy)
            copy = None
        return Captured(
            read.stamp, read.sha256, read.head, copy, bool(has_writer) and not is_database, read.outline
        )

    def read(self, path: str, offset: int, size: int) -> tuple[bytes, Stamp]:
        with self._root.opened(path) as (descriptor, _):
            return read_at(descriptor, offset, size), Stamp.of(os.fstat(descriptor))

    def write_patch(
        self, path: str, copy: str | None, outline: "Outline", base: bytes | None, to: str
    ) -> bool:
        from holdall._disk.patching import write_patch

        if copy:
            with open(copy, "rb", buffering=0) as file:
                return write_patch(partial(read_at, file.fileno()), outline, base, to)
        with self._root.opened(path) as (descriptor, _):
            return write_patch(partial(read_at, descriptor), outline, base, to)

    def block_offsets(self, path: str) -> dict[bytes, int]:
        # Imported here, since most calls need neither and the process must start quickly.
        from holdall._disk.cutting import blocks_of
        from holdall_service.protocol.blocks import digest

        offsets, offset = {}, 0
        with self._root.opened(path) as (descriptor, stamp):
            for block in blocks_of(pieces(descriptor, 0, stamp.size)):
                offsets[digest(block)] = offset
                offset += len(block)
        return offsets

    def write_drafts(self, folder: str, wanted: "list[Wanted]") -> "list[Written]":
        from holdall._disk.drafts import write_all

        return write_all(self._root.path, folder, wanted)

    def is_journal(self, path: str) -> bool:
        """Whether a path that is named like a SQLite journal really is one."""
        database = path.rpartition("-")[0]
        # A journal comes and goes with each transaction, so its absence now proves nothing.
        if (stamp := self._root.stamp(path)) and not stamp.is_file:
            return False
        if not ((stamp := self._root.stamp(database)) and stamp.is_file):
            return databases.has_a_stray_journal(self._root, database)
        with self._root.opened(database) as (descriptor, _):
            return databases.is_database(self._root, database, descriptor)

    def release(self, path: str) -> None:
        """Makes a file safe to replace or remove, or raises `OSError` with the reason.

        A database's journal is folded into it first. Left behind, it would damage the next database there.
        """
        if not ((stamp := self._root.stamp(path)) and stamp.is_file):
            if databases.has_a_stray_journal(self._root, path):
                raise OSError(errno.EBUSY, "the journal of another database lies beside it")
            return
        with self._root.opened(path) as (descriptor, _):
            if has_a_writer(descriptor):
                raise OSError(errno.EBUSY, "a program has it open for writing")
            is_database = databases.is_database(self._root, path, descriptor)
        if is_database:
            databases.recover(f"{self._root.path}/{path}", durably=True)

    def _database(self, path: str, descriptor: int, copy: str, *, outlined: bool) -> Pass:
        databases.copy_committed(self._root, path, descriptor, copy)
        with open(copy, "rb", buffering=0) as file:
            read = one_pass(file.fileno(), Stamp.of(os.fstat(file.fileno())), outlined=outlined)
        stamp, wal = Stamp.of(os.fstat(descriptor)), self._root.stamp(path + databases.WAL)
        modified = max(stamp.modified, wal.modified if wal and wal.size else stamp.modified)
        return read._replace(stamp=stamp._replace(size=read.stamp.size, modified=modified))

    def _new_copy(self) -> str:
        os.makedirs(self._scratch, mode=0o700, exist_ok=True)
        return next(self._copies)


def _suits_a_patch(descriptor: int, size: int, has_a_version: bool) -> bool:
    if size <= HEAD_BYTES:
        return False
    from holdall._disk.patching import compresses

    return has_a_version or compresses(partial(read_at, descriptor), size)


def _discard(copy: str | None) -> None:
    for suffix in ("", *databases.SIDE_FILES) if copy else ():
        with suppress(FileNotFoundError):
            os.unlink(f"{copy}{suffix}")


def main(folder: str, scratch: str) -> None:
    """A request is a method, paths and arguments. The response has a result or an `OSError` for each path."""
    root = Root(folder)
    program = Program(root, scratch)
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, paths, arguments = pickle.load(sys.stdin.buffer)
            results = []
            with closing(root):
                for path in paths:
                    try:
                        results.append(getattr(program, method)(path, *arguments))
                    except OSError as error:
                        results.append(error)
            pickle.dump(results, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
