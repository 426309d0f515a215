"""Writing a pull's drafts from the bytes as they were downloaded. The reader process can run this too."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import closing, suppress

from isal import isal_zlib

from holdall._disk.databases import MAGIC
from holdall._disk.root import Root
from holdall._disk.stamps import IS_POSIX

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)

# These are plain tuples, since named ones take several times as long to pickle.
Packed = tuple[bytes, bool, int, str]
"""A file's stored bytes, whether they are deflated, and its size and SHA-256."""
Wanted = tuple[str, Packed, int, bool, int]
"""A draft's name, its content, its mode, whether the umask applies to that, and its time."""
Written = tuple[int, bool] | OSError | None
"""The mode that it actually got, and whether it is a database. None if the bytes were wrong."""


def write_all(top: str, folder: str, wanted: Iterable[Wanted]) -> list[Written]:
    """`folder` is relative to `top`."""
    results: list[Written] = []
    with closing(Root(top)) as root:
        prefix, opened = root.at(f"{folder}/")
        for name, packed, mode, is_umasked, mtime_ns in wanted:
            if (data := unpacked(packed)) is None:
                results.append(None)
                continue
            is_database = data.startswith(MAGIC)
            try:
                descriptor, given = create(prefix + name, mode, opened, is_umasked=is_umasked)
                try:
                    # A buffered file would cost four more system calls.
                    while data:
                        data = data[os.write(descriptor, data) :]
                finally:
                    os.close(descriptor)
                os.utime(prefix + name, ns=(mtime_ns, mtime_ns), dir_fd=opened, follow_symlinks=not IS_POSIX)
                results.append((given, is_database))
            except OSError as error:
                results.append(error)
    return results


def unpacked(packed: Packed) -> bytes | None:
    """None unless they have the hash."""
    data, is_deflated, size, sha256 = packed
    if is_deflated:
        try:
            data = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(data, size + 1)
        except isal_zlib.error:  # type: ignore[misc]
            return None
    return data if hashlib.sha256(data).hexdigest() == sha256 else None


def create(name: str, wanted: int, folder: int | None, *, is_umasked: bool) -> tuple[int, int]:
    """A new file's descriptor, and the mode that it actually got."""
    descriptor = os.open(name, _NEW_FILE, wanted, dir_fd=folder)
    try:
        mode = os.fstat(descriptor).st_mode & 0o777 if IS_POSIX else wanted
        if mode != wanted and not is_umasked:
            with suppress(OSError):
                os.fchmod(descriptor, wanted)
            mode = os.fstat(descriptor).st_mode & 0o777
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor, mode
