"""From a zip's members to the parts of a multipart upload."""

import math
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from holdall_service.protocol.limits import MIB
from holdall_service.zips import headers
from holdall_service.zips.headers import ZipEntry

SMALLEST_PART = 5 * MIB
MOST_PARTS = 10_000
_USUAL_PART = 8 * MIB
# In units of the part size. Copying less would save little, for one more request.
_WORTH_COPYING, _LARGEST_COPY = 2, 8


class Range(NamedTuple):
    """Bytes of an object in the bucket."""

    key: str
    offset: int
    size: int


Piece = bytes | Range


class Member(NamedTuple):
    entry: ZipEntry
    data: Sequence[Piece]


class Part(NamedTuple):
    number: int
    pieces: list[Piece]
    copied: bool
    """It is one range, which S3 copies by itself."""
    size: int


def size_of(piece: Piece) -> int:
    return piece.size if isinstance(piece, Range) else len(piece)


def joined(pieces: Sequence[Piece]) -> list[Piece]:
    """Ranges that touch become one, which may then be large enough to copy."""
    result = list(pieces[:1])
    for piece in pieces[1:]:
        last = result[-1]
        if (
            isinstance(piece, Range)
            and isinstance(last, Range)
            and piece[:2] == (last.key, last.offset + last.size)
        ):
            result[-1] = last._replace(size=last.size + piece.size)
        else:
            result.append(piece)
    return result


def lay_out(members: Iterable[Member]) -> list[Piece]:
    """The whole zip, in order."""
    pieces: list[Piece] = []
    directory = []
    offset = 0
    for entry, data in _in_extraction_order(members):
        header, record = headers.member_records(entry, offset)
        pieces.append(header)
        pieces += data
        directory.append(record)
        offset += len(header) + entry.packed_size
    end = headers.end_records(entries=len(directory), offset=offset, size=sum(map(len, directory)))
    return [*pieces, b"".join([*directory, end])]


def _in_extraction_order(members: Iterable[Member]) -> list[Member]:
    """Folders, then files in the order given, then links.

    unzip gives a folder its mode only if nothing has made that folder yet. Links go deepest first, so
    that no member follows a link that could be its folder, whichever names a file system takes for equal.
    """
    by_type: dict[int, list[Member]] = {stat.S_IFDIR: [], stat.S_IFREG: [], stat.S_IFLNK: []}
    for member in members:
        by_type[stat.S_IFMT(member.entry.mode)].append(member)
    folders, files, links = by_type.values()
    return [*sorted(folders), *files, *sorted(links, key=lambda link: -link.entry.name.count(b"/"))]


def into_parts(pieces: Sequence[Piece]) -> list[Part]:
    """Every part but the last has 5 MiB or more, and there are 10,000 at most."""
    # Any n units make n parts at most, even a copied range together with the short part before it.
    unit = max(_USUAL_PART, math.ceil(sum(map(size_of, pieces)) / (MOST_PARTS - 1)))
    return [
        Part(number, run, copied, sum(map(size_of, run)))
        for number, (run, copied) in enumerate(_cut(pieces, unit), 1)
    ]


def _cut(pieces: Iterable[Piece], unit: int) -> Iterator[tuple[list[Piece], bool]]:
    run: list[Piece] = []
    held = 0
    for piece in pieces:
        size, start = size_of(piece), 0
        if isinstance(piece, Range) and size >= _WORTH_COPYING * unit:
            if run:
                # A header is too small to be a part, so it travels with the file's first bytes.
                start = max(0, SMALLEST_PART - held)
                yield [*run, *([_slice(piece, 0, start)] if start else [])], False
                run, held = [], 0
            copies = math.ceil((size - start) / (_LARGEST_COPY * unit))
            for copy in range(copies):
                first, stop = (start + (size - start) * each // copies for each in (copy, copy + 1))
                yield [_slice(piece, first, stop)], True
            continue
        while size - start >= unit - held:
            stop = start + unit - held
            yield [*run, _slice(piece, start, stop)], False
            run, held, start = [], 0, stop
        if start < size:
            run.append(_slice(piece, start, size) if start else piece)
            held += size - start
    if run:
        yield run, False


def _slice(piece: Piece, start: int, stop: int) -> Piece:
    return (
        Range(piece.key, piece.offset + start, stop - start)
        if isinstance(piece, Range)
        else piece[start:stop]
    )
