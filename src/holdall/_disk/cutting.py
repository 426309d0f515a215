"""Cutting a file into blocks by their content, so that a change moves only the cuts next to it."""

from collections.abc import Iterable, Iterator

from pyfastcdc import FastCDC

from holdall_service.protocol.blocks import USUAL_BYTES


def blocks_of(pieces: Iterable[bytes]) -> Iterator[memoryview]:
    """The same bytes give the same blocks, however they are split into pieces."""
    cutter, rest = FastCDC(USUAL_BYTES), memoryview(b"")
    for piece in pieces:
        # The last block may go on in the next piece.
        *whole, rest = (each.data for each in cutter.cut_buf(b"".join((rest, piece))))
        yield from whole
    if rest:
        yield rest
