"""Reading a file that may be changing, so that the result is content which it really had at one moment.

A pass is one read of the whole file. Passes are repeated until they agree.
"""

import errno
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, NamedTuple

from holdall._disk.stamps import Stamp, stamp_fields

if TYPE_CHECKING:
    from holdall._disk.patching import Outline

# As the protocol's MEMBER_BYTES, which is too slow to import here.
HEAD_BYTES = 1024 * 1024
_FEWEST_PASSES = 5
_PATIENCE_SECONDS = 0.3
_REFILL_SECONDS = 0.05


class Pass(NamedTuple):
    """One reading, from the start to the size in `stamp`."""

    stamp: Stamp
    sha256: str
    head: bytes
    """The first `HEAD_BYTES` of the file."""
    was_still: bool
    """The file's stamp was the same after the pass as before it."""
    extends: bool
    """Its bytes begin with all the bytes of the previous pass."""
    outline: "Outline | None"


def stamp_between_writes(descriptor: int) -> Stamp:
    """Takes the stamp, then waits for any write under way to end.

    A write updates the file's times as it begins, and `SEEK_DATA` blocks until it has ended.
    """
    stamp = Stamp.of(os.fstat(descriptor))
    with suppress(OSError, AttributeError):
        os.lseek(descriptor, 0, os.SEEK_DATA)
    return stamp


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    if sys.platform != "win32" and len(data := os.pread(descriptor, size, offset)) == size:
        return data
    return b"".join(pieces(descriptor, offset, offset + size))


def pieces(descriptor: int, start: int, stop: int) -> Iterator[bytes]:
    os.lseek(descriptor, start, os.SEEK_SET)
    while start < stop and (piece := os.read(descriptor, min(HEAD_BYTES, stop - start))):
        start += len(piece)
        yield piece


def one_pass(
    descriptor: int,
    stamp: Stamp,
    *,
    earlier: Pass | None = None,
    copy: str | None = None,
    outlined: bool = False,
) -> Pass:
    if stamp.size <= HEAD_BYTES and not (earlier or copy):
        return _one_read(descriptor, stamp)
    digest, head, size = hashlib.sha256(), b"", 0
    extends, outline = False, None

    def read() -> Iterator[bytes]:
        nonlocal head, size, extends
        with open(copy, "wb") if copy else nullcontext() as file:
            for stop in (min(earlier.stamp.size, stamp.size), stamp.size) if earlier else (stamp.size,):
                for piece in pieces(descriptor, size, stop):
                    digest.update(piece)
                    head += piece[: HEAD_BYTES - len(head)]
                    size += len(piece)
                    if file:
                        file.write(piece)
                    yield piece
                extends = extends or (earlier is not None and digest.hexdigest() == earlier.sha256)

    if outlined and stamp.size > HEAD_BYTES:
        from holdall._disk.patching import outline_of

        outline = outline_of(read())
    else:
        for _ in read():
            pass
    was_still = Stamp.of(os.fstat(descriptor)) == stamp
    return Pass(
        stamp if size == stamp.size else stamp._replace(size=size),
        digest.hexdigest(),
        head,
        was_still,
        extends,
        outline,
    )


def _one_read(descriptor: int, stamp: Stamp) -> Pass:
    """Most files are small, and for them the loop above would cost more than the reading does."""
    data = read_at(descriptor, 0, stamp.size)
    was_still = stamp_fields(os.fstat(descriptor)) == stamp
    read = stamp if len(data) == stamp.size else stamp._replace(size=len(data))
    return Pass(read, hashlib.sha256(data).hexdigest(), data, was_still, False, None)


def confirmed_pass(descriptor: int, *, copy: str | None, outlined: bool) -> Pass:
    """Reads until the next pass confirms one, and the file either did not change or has only grown."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    earlier = None
    for count in itertools.count():
        if count >= _FEWEST_PASSES and time.monotonic() > deadline:
            break
        latest = one_pass(
            descriptor, stamp_between_writes(descriptor), earlier=earlier, copy=copy, outlined=outlined
        )
        if earlier and latest.extends:
            was_still = earlier.stamp == latest.stamp and latest.was_still
            if was_still or (earlier.extends and earlier.stamp.size):
                if copy:
                    os.truncate(copy, earlier.stamp.size)
                return earlier
        if not latest.stamp.size:
            # A program that saves a file empties it first, so give it time to write.
            time.sleep(_REFILL_SECONDS)
        earlier = latest
    raise OSError(errno.EBUSY, "it kept changing while it was being read")
