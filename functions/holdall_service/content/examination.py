"""What one pass over a file's bytes tells: size, hashes and kind of content."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from isal import isal_zlib

from holdall_service.content.sniffing import HEAD_BYTES, TAIL_BYTES, sniff


class Examined(NamedTuple):
    sha256: str
    size: int
    crc32: int
    sniffed: str


def examine(pieces: Iterable[bytes]) -> Examined:
    digest = hashlib.sha256()
    size = crc32 = 0
    head = tail = b""
    for piece in pieces:
        digest.update(piece)
        crc32 = isal_zlib.crc32(piece, crc32)
        size += len(piece)
        head += piece[: HEAD_BYTES - len(head)]
        tail = (tail + piece[-TAIL_BYTES:])[-TAIL_BYTES:]
    return Examined(digest.hexdigest(), size, crc32, sniff(head, tail))
