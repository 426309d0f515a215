"""Reading files through a child process, the reader process.

Closing any descriptor of a file drops all of a process's POSIX locks on it, and SQLite relies on those. The
client runs inside its user's process, so it opens none of the user's files there.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from holdall._disk.drafts import Wanted, Written
from holdall._disk.program import Captured
from holdall._disk.stamps import Stamp
from holdall._errors import LocalFileError
from holdall_service.protocol.runs import runs

if sys.platform == "linux":
    import fcntl

# Isolated and without `site`: no file in the workspace can pose as a module, and it starts in milliseconds.
_START = "import sys; sys.path += sys.argv[3:]; from holdall._disk.program import main; main(*sys.argv[1:3])"
_PACKAGES = ("holdall", "holdall_service", "isal", "xxhash", "pyfastcdc", "typing_extensions")
_PIPE_BYTES = 1024 * 1024
_CALL_BYTES, _CALL_FILES = 2 * _PIPE_BYTES, 256


class Reader:
    """Paths are relative to `folder`. Every call blocks, and any thread may make one."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder = folder
        self.scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._starting, self._calling = threading.Lock(), threading.Lock()

    def start(self) -> subprocess.Popen[bytes]:
        """Starts the process. The first call would too, but an early start overlaps with other work."""
        with self._starting:
            if self._is_closed:
                raise LocalFileError(f"The reading of {self.folder} was stopped.")
            self._process = self._process or self._spawn()
            return self._process

    def close(self) -> None:
        """Ends any call that is under way."""
        with self._starting:
            self._is_closed = True
        if self._process:
            self._process.kill()
            with self._calling, suppress(OSError), self._process:
                pass
            self._process.wait()

    def capture(
        self,
        paths: Sequence[str],
        *,
        clock: int,
        as_copy: bool = False,
        versioned: Container[str] | None = None,
    ) -> list[Captured | OSError]:
        """Reads each file. `clock` is the file system's recent time: an older file may need only one pass.

        `as_copy` also keeps a temporary copy of each large file. With `versioned`, the paths that have an
        earlier version, it outlines each large file that is among them or that compresses.
        """
        among_these = None if versioned is None else {path for path in paths if path in versioned}
        return self._call("capture", paths, clock, as_copy, among_these)

    def captured(
        self, sizes: Mapping[str, int], *, clock: int, versioned: Container[str] | None = None
    ) -> Iterator[tuple[str, Captured | OSError]]:
        """Like `capture`, for any number of files in bounded memory. Reads ahead while the caller works."""

        def read(run: list[str]) -> Iterable[tuple[str, Captured | OSError]]:
            return zip(run, self.capture(run, clock=clock, versioned=versioned), strict=True)

        with ThreadPoolExecutor(1) as ahead:
            reading = None
            for run in runs(sizes, lambda path: max(sizes[path], _CALL_BYTES // _CALL_FILES), _CALL_BYTES):
                earlier, reading = reading, ahead.submit(read, run)
                yield from earlier.result() if earlier else ()
            yield from reading.result() if reading else ()

    def read(self, path: str, offset: int, size: int) -> tuple[bytes, Stamp]:
        result: tuple[bytes, Stamp] | OSError = self._call("read", [path], offset, size)[0]
        if isinstance(result, OSError):
            raise result
        return result

    def block_offsets(self, path: str) -> dict[bytes, int] | OSError:
        """Where each of the file's blocks begins, by digest."""
        result: dict[bytes, int] | OSError = self._call("block_offsets", [path])[0]
        return result

    def write_drafts(self, folder: str, wanted: list[Wanted]) -> list[Written]:
        """As `drafts.write_all`, on another core."""
        result: list[Written] | OSError = self._call("write_drafts", [folder], wanted)[0]
        if isinstance(result, OSError):
            raise result
        return result

    def write_patch(self, path: str, captured: Captured, base: bytes | None, to: str) -> bool:
        """False if the file no longer has the bytes that were captured."""
        result: bool | OSError = self._call("write_patch", [path], captured.copy, captured.outline, base, to)[
            0
        ]
        if isinstance(result, OSError) and not isinstance(result, FileNotFoundError):
            raise result
        return result is True

    def journals(self, paths: Sequence[str]) -> dict[str, bool | OSError]:
        """Whether each of these paths, which are named like SQLite's journals, really is one."""
        return dict(zip(paths, self._call("is_journal", paths), strict=True))

    def release(self, paths: Sequence[str]) -> dict[str, OSError]:
        """Makes files safe to replace or remove. Returns those that are not, such as those in use."""
        return {path: error for path, error in zip(paths, self._call("release", paths), strict=True) if error}

    def _call(self, method: str, paths: Sequence[str], *arguments: object) -> list[Any]:
        if not paths:
            return []
        process = self.start()
        assert process.stdin
        assert process.stdout
        with self._calling:
            try:
                pickle.dump((method, paths, arguments), process.stdin)
                process.stdin.flush()
                results: list[Any] = pickle.load(process.stdout)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                process.kill()
                raise LocalFileError(
                    f"The process that reads {self.folder} ended with status {process.wait()}."
                ) from None
        return results

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [_python(), "-I", "-S", "-c", _START, str(self.folder), str(self.scratch), *_import_path()]
        try:
            # In a process session of its own, so that Ctrl-C does not reach it and we decide when it ends.
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise LocalFileError(
                f"Cannot start {command[0]} to read {self.folder}: {error.strerror}."
            ) from error
        if sys.platform == "linux" and process.stdout:
            with suppress(OSError):
                fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return process


@cache
def _import_path() -> list[str]:
    """The folders that hold what the reader process imports."""
    specs = (find_spec(name) for name in _PACKAGES)
    found = (Path(each.origin).parents[bool(each.parent)] for each in specs if each and each.origin)
    return list(dict.fromkeys(map(str, found)))


def _python() -> str:
    """In a server that embeds Python, such as uWSGI, `sys.executable` is the server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    return f"{sys.base_exec_prefix}/bin/python{sys.version_info.major}.{sys.version_info.minor}"


def open_in_this_process() -> set[tuple[int, int]]:
    """The device and inode of each file on which this process may hold a lock."""
    found = set()
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"):
            with suppress(OSError):
                status = os.fstat(int(name))
                found.add((status.st_dev, status.st_ino))
    return found
