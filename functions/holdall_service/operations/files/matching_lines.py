"""Finding the lines that hold a text, in one block of a file at a time.

A block is read with a margin on each side, so a match or a line that crosses its edge is seen whole. A match
belongs to the block in which it starts.
"""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt

from holdall_service.content.sniffing import HEAD_BYTES
from holdall_service.protocol.charsets import AS_WINDOWS_TEXT, STRAY_BYTE, codec_of
from holdall_service.protocol.search import LINE_CHARACTERS, Match

Encoding = Literal["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]

# A whole line in any encoding, with room for its ending and for a character that the margin's edge cuts.
MARGIN_BYTES = 4 * (LINE_CHARACTERS + 8)
_WIDE: tuple[Encoding, ...] = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_BYTE_ORDER_MARK = "\ufeff"
_MARKED: list[tuple[bytes, Encoding]] = [(_BYTE_ORDER_MARK.encode(each), each) for each in _WIDE] + [
    (codecs.BOM_UTF8, "utf-8-sig")
]


class Place(NamedTuple):
    """How far the search of a file has come."""

    encoding: Encoding
    block: NonNegativeInt = 0
    """The offset of the block's first byte."""
    character: NonNegativeInt = 0
    """Within the block."""
    line_number: NonNegativeInt = 1
    line_is_reported: bool = False


def start_of(data: bytes) -> Place:
    for mark, encoding in _MARKED:
        if data.startswith(mark):
            return Place(encoding)
    head = data[:HEAD_BYTES]
    # Only UTF-16 passes for text with this many zeros.
    if head.count(0) * 8 > len(head):
        return Place("utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be")
    return Place("utf-8")


def _codec(place: Place, charset: str | None) -> str:
    """The declared charset's, unless the file's first bytes show an encoding."""
    if place.encoding == "utf-8" and not (declared := codec_of(charset)).startswith("utf"):
        return declared
    return "utf-8" if place.encoding == "utf-8-sig" else place.encoding


class Finder:
    def __init__(self, text: str, *, ignore_case: bool, block_bytes: int) -> None:
        self._ignore_case = ignore_case
        self._block_bytes = block_bytes
        self._wanted = self._comparable(text)
        # macOS saves an accent as a character of its own.
        forms = {self._wanted, *(self._comparable(unicodedata.normalize(each, text)) for each in _FORMS)}
        self._any_form = re.compile("|".join(map(re.escape, forms))) if len(forms) > 1 else None

    def in_block(
        self, path: str, data: bytes, place: Place, *, charset: str | None
    ) -> Iterator[tuple[Match | None, Place]]:
        """Each match with its place, and last, with no match, the place where the next block starts."""
        try:
            text, start, stop = self._decoded(data, place, _codec(place, charset))
        except (UnicodeError, RuntimeError):
            # Python's ISO-2022 codecs raise at a broken escape, whatever they are told to do with errors.
            text, start, stop = self._decoded(data, place, "utf-8")
        comparable = self._comparable(text)
        at, number, is_reported = start + place.character, place.line_number, place.line_is_reported
        while True:
            if is_reported:
                if (ending := text.find("\n", at, stop)) < 0:
                    break
                at, number, is_reported = ending + 1, number + 1, False
            if not 0 <= (found := self._find(comparable, at)) < stop:
                break
            at, number, is_reported = found, number + text.count("\n", at, found), True
            line, truncated = self._line_around(text, found)
            match = Match(path=path, line_number=number, line=line, truncated=truncated)
            yield match, Place(place.encoding, place.block, at - start, number, True)
        number += text.count("\n", at, stop)
        yield None, Place(place.encoding, place.block + self._block_bytes, 0, number, is_reported)

    def _find(self, text: str, start: int) -> int:
        if self._any_form is None:
            return text.find(self._wanted, start)
        return found.start() if (found := self._any_form.search(text, start)) else -1

    def _decoded(self, data: bytes, place: Place, codec: str) -> tuple[str, int, int]:
        """The text with its margins, and where the block starts and stops in it."""
        start = min(place.block, MARGIN_BYTES)
        stop = start + self._block_bytes
        errors = "surrogateescape" if codec == "utf-8" else "replace"
        decode = codecs.getincrementaldecoder(codec)(errors).decode
        before = decode(data[:start])
        block = decode(data[start:stop], len(data) <= stop)
        text = before + block + decode(data[stop:], True)
        mark = place.block <= MARGIN_BYTES and text.startswith(_BYTE_ORDER_MARK)
        if not text.isascii() and STRAY_BYTE.search(text):
            text = text.translate(AS_WINDOWS_TEXT)
        return text[mark:], max(0, len(before) - mark), len(before) + len(block) - mark

    def _comparable(self, text: str) -> str:
        """As long as the text. İ alone grows in lower case, and Σ alone has two lower cases."""
        return text.replace("İ", "i").lower().replace("ς", "σ") if self._ignore_case else text  # noqa: RUF001

    def _line_around(self, text: str, found: int) -> tuple[str, bool]:
        reach = LINE_CHARACTERS + 2
        before = text[max(0, found - reach) : found].rpartition("\n")[2]
        line = before + text[found : found + reach].partition("\n")[0].removesuffix("\r")
        centred = len(before) - (LINE_CHARACTERS - len(self._wanted)) // 2
        first = max(0, min(centred, len(line) - LINE_CHARACTERS))
        return line[first : first + LINE_CHARACTERS], len(line) > LINE_CHARACTERS
