"""The open files of the fsspec file system, and the form in which it describes entries."""

import dis
import errno
import inspect
import io
import logging
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from fsspec.caching import BaseCache  # type: ignore[import-untyped]
from fsspec.spec import AbstractBufferedFile  # type: ignore[import-untyped]

from holdall import Entry
from holdall.integrations._errors import os_error

if TYPE_CHECKING:
    from holdall.integrations.fsspec import HoldallFileSystem

Info = dict[str, Any]

_TYPES = {"file": "file", "folder": "directory", "link": "other"}
# The client fetches a file of up to this size whole, whichever part is asked for.
_SMALL_FILE = 2**20
_LEAST_AHEAD, _MOST_AHEAD = 2**16, 2**24

_log = logging.getLogger("holdall")


class _GrowingReadAhead(BaseCache):  # type: ignore[misc]
    """Reads further ahead while reads are in order. A scan takes few requests, and a jump few bytes."""

    name = "growing"

    def __init__(self, fetcher: Callable[[int, int], bytes], size: int) -> None:
        super().__init__(_LEAST_AHEAD, fetcher, size)
        self._start, self._held, self._ahead = 0, b"", _LEAST_AHEAD

    def _fetch(self, start: int, stop: int) -> bytes:
        stop, end = min(stop, self.size), self._start + len(self._held)
        if start >= stop:
            return b""
        if start < self._start or stop > end:
            in_order = self._start <= start <= end
            kept = self._held[start - self._start :] if in_order else b""
            self._ahead = min(2 * self._ahead, _MOST_AHEAD) if in_order else _LEAST_AHEAD
            self._start, self._held = start, kept + self.fetcher(start + len(kept), stop + self._ahead)
        return self._held[start - self._start : stop - self._start]


class Reader(AbstractBufferedFile):  # type: ignore[misc]
    """Reads the version that the path had when it was opened."""

    def __init__(
        self, fs: "HoldallFileSystem", path: str, entry: Entry | None = None, **options: Any
    ) -> None:
        self._entry = entry or fs._file(path)
        self.details = info_of(path, self._entry)
        cache = options.get("cache_type") or ("all" if self.size <= _SMALL_FILE else _GrowingReadAhead.name)
        growing = cache == _GrowingReadAhead.name
        options.update(cache_type="none" if growing else cache, block_size=options.get("block_size") or 2**16)
        # A pickled file is opened again with these options, so `entry` keeps it on this version.
        super().__init__(fs, path, **options | {"size": self.size, "entry": self._entry})
        if growing:
            self.cache = _GrowingReadAhead(self._fetch_range, self.size)

    def _fetch_range(self, start: int, end: int) -> bytes:
        with self.fs._at(self.path) as (files, _):
            return bytes(files.read(self._entry.path, self._entry.sequence, start=start, stop=end))


class Writer(io.BufferedIOBase):
    """Collects the bytes locally, and stores them as one version when it is closed."""

    def __init__(self, fs: "HoldallFileSystem", path: str, mode: str, *, autocommit: bool) -> None:
        self.fs, self.path, self.mode, self.autocommit = fs, path, mode, autocommit
        self._earlier_error = sys.exception()
        self._if_version = None if mode == "wb" else 0
        self._spool = tempfile.SpooledTemporaryFile(_MOST_AHEAD)  # noqa: SIM115
        try:
            if mode == "xb" and fs.exists(path):
                raise os_error(errno.EEXIST, path)
            if mode == "ab" and fs.exists(path):
                with Reader(fs, path) as old:
                    self._if_version = old.details["version"]
                    while piece := old.read(_MOST_AHEAD):
                        self.write(piece)
        except BaseException:
            self.discard()
            raise

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file.")
        try:
            return self._spool.write(data)
        except OSError:
            self.discard()
            raise

    def tell(self) -> int:
        return self._spool.tell()

    def close(self) -> None:
        error = sys.exception()
        if (
            not self.closed
            and error is not self._earlier_error
            and _is_failure(error)
            and _is_ending_a_with()
        ):
            self._abandon("an exception ended its `with` block")
        if not self.closed:
            super().close()
            if self.autocommit:
                self.commit()

    def commit(self) -> None:
        if self._spool.closed:
            return
        super().close()
        with self._spool as spool:
            spool.seek(0)
            self.fs._store(self.path, spool, self._if_version)

    def discard(self) -> None:
        super().close()
        self._spool.close()

    def __del__(self) -> None:
        if not self.closed:
            self._abandon("it was never closed")

    def _abandon(self, reason: str) -> None:
        _log.warning("%r was not stored: %s.", self.path, reason)
        self.discard()


class Compressed(io.BufferedIOBase):
    """Closes the file under a compressor, which fsspec would leave to the garbage collector."""

    def __init__(self, compressor: Any, writer: Writer) -> None:
        self._compressor, self._writer = compressor, writer

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._compressor.write(data)
        return memoryview(data).nbytes

    def close(self) -> None:
        if not self.closed:
            super().close()
            with closing(self._writer):
                self._compressor.close()

    def __del__(self) -> None:
        """A file that was never closed is not stored."""


def _is_failure(error: BaseException | None) -> bool:
    return bool(error.code) if isinstance(error, SystemExit) else not isinstance(error, GeneratorExit | None)


def _is_ending_a_with() -> bool:
    """Wrappers such as `fsspec.open`, pandas and gzip call `close` after a failure too, and do not say so."""
    running = (
        frame.f_code.co_code[frame.f_lasti] for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return dis.opmap["WITH_EXCEPT_START"] in running


def info_of(name: str, entry: Entry) -> Info:
    fields = {
        "size": entry.size,
        "mtime": entry.modified_at,
        "version": entry.version,
        "sha256": entry.sha256,
    }
    return {"name": name, "type": _TYPES[entry.type], **fields}
