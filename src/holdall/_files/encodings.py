"""Decoding a file's bytes, and replacing some of its text without changing any other byte."""

import codecs
import re
from contextlib import suppress
from itertools import chain, repeat
from typing import NamedTuple

from holdall._errors import InvalidRequest
from holdall_service.protocol.charsets import AS_WINDOWS_TEXT, STRAY_BYTE, codec_of
from holdall_service.protocol.files import Entry

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = {
    "\ufeff".encode(each): each for each in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}
_ENDING = re.compile(r"\r\n|\r(?!\n)|(?<!\r)\n")
LONGEST_CHARACTER = 4
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")


class Decoded(NamedTuple):
    escaped: str
    """The text, with a surrogate for each byte that is not in its encoding."""
    stop: int
    """The offset in the file after the last byte that was used."""

    @property
    def text(self) -> str:
        """As long as `escaped`. Its stray bytes are read as Windows-1252, as a search reads them."""
        return self.escaped.translate(AS_WINDOWS_TEXT) if STRAY_BYTE.search(self.escaped) else self.escaped


def encoding_of(entry: Entry, head: bytes) -> str:
    """By the byte order mark in the file's first bytes, or its declared charset, or else UTF-8."""
    if mark := _mark_of(head):
        return _MARKS[mark]
    if (name := codec_of(entry.charset)) in ("utf-16", "utf-32"):
        return name + ("-be" if head.startswith(b"\0") else "-le")
    return name


def decoded(data: bytes, entry: Entry, encoding: str, *, start: int = 0, before: bytes = b"") -> Decoded:
    """The text of the bytes from `start`. A character that either end cuts in two is left out.

    `before` is some bytes that precede them, from a multiple of 4. They show where a character begins.
    """
    is_whole, stop = len(before) == start, start + len(data)
    if not encoding.startswith("utf"):
        # In these, only a line's start is sure to be a character's.
        before = before[before.rfind(b"\n") + 1 :] if is_whole or b"\n" in before else b""
    text, unused = None, 0
    for errors in ("surrogateescape", "replace"):
        # The first fails at a stray byte in ASCII's range, and both at a broken escape in ISO-2022.
        with suppress(UnicodeError, RuntimeError):
            text, unused = _after(before, data, encoding, errors, is_last=stop == entry.size)
            break
    if text is None or "\0" in text:
        raise InvalidRequest(
            f"'{entry.path}' is not text, or its encoding was not declared.", code="not_text"
        )
    text = text if start else text.removeprefix("\ufeff")
    if encoding == "utf-8" and _is_mostly_stray(text):
        text = text.encode(errors="surrogateescape").decode("ascii", "surrogateescape")
    return Decoded(text, stop - unused)


def _mark_of(head: bytes) -> bytes:
    return next((mark for mark in _MARKS if head.startswith(mark)), b"")


def _after(before: bytes, data: bytes, encoding: str, errors: str, *, is_last: bool) -> tuple[str, int]:
    """The text that begins within `data`, and how many of its last bytes are only part of a character."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    decoder.decode(before)
    begun = decoder.getstate()[0]
    decoder.errors = errors
    text = decoder.decode(data, is_last)
    # What had begun is one character, or as many stray bytes, or an escape sequence that gives no text.
    if begun and not (encoding.startswith("iso2022") and begun.startswith(b"\x1b")):
        text = text[len(begun) if STRAY_BYTE.match(text) else 1 :]
    return text, len(decoder.getstate()[0])


def _is_mostly_stray(text: str) -> bool:
    """If so, what passed for UTF-8 did so by chance."""
    if not STRAY_BYTE.search(text):
        return False
    valid = text.encode(errors="ignore").decode()
    return len(text) - len(valid) > len(valid) - len(valid.encode("ascii", "ignore"))


class EditableText:
    """`plain` is the whole text, with each line ending in a line feed."""

    def __init__(self, data: bytes, entry: Entry) -> None:
        self._path, self._mark, self._encoding = entry.path, _mark_of(data), encoding_of(entry, data)
        self._data = data
        found = decoded(data, entry, self._encoding)
        self._escaped, self._text = found.escaped, found.text
        self._is_guessed = self._text != self._escaped
        self.plain = with_plain_endings(self._text)

    def replaced(self, old: str, new: str) -> bytes:
        """The file's bytes with each `old` replaced. In both strings, lines end as they do in `plain`."""
        self._require_exact()
        if self._is_guessed:
            self._require_safe_in_any_encoding(self._text, old, new)
        first, *later = new.split("\n")
        usual = found[0] if (found := _ENDING.search(self._text)) else "\n"

        def replacement(was: str) -> str:
            own = _ENDING.findall(was)
            endings = chain(own, repeat(own[-1] if own else usual))
            text = first + "".join(next(endings) + line for line in later)
            if not self._is_guessed:
                return text
            kept = _BEYOND_ASCII.finditer(was)
            return _BEYOND_ASCII.sub(lambda _: next(kept)[0], text)

        pattern = f"(?:{_ENDING.pattern})".join(map(re.escape, old.split("\n")))
        pieces, at = [], 0
        for match in re.finditer(pattern, self._text):
            pieces += [self._escaped[at : match.start()], replacement(self._escaped[slice(*match.span())])]
            at = match.end()
        try:
            return self._encoded("".join([*pieces, self._escaped[at:]]))
        except UnicodeEncodeError as error:
            lacking = error.object[error.start]
            raise InvalidRequest(
                f"'{self._path}' is in {self._encoding}, which has no {lacking!a}."
            ) from None

    def _require_exact(self) -> None:
        """Some encodings can spell one text in two ways."""
        with suppress(UnicodeError):
            if self._encoded(self._escaped) == self._data:
                return
        raise InvalidRequest(f"An edit would change other bytes of '{self._path}' ({self._encoding}).")

    def _encoded(self, text: str) -> bytes:
        return self._mark + text.encode(self._encoding, "surrogateescape" if self._is_guessed else "strict")

    def _require_safe_in_any_encoding(self, text: str, old: str, new: str) -> None:
        # In Shift_JIS, Big5 and GBK, a character's second byte can look like ASCII from "@" up.
        splits_start = old >= "@" and re.search(r"[^\0-\x7f]" + re.escape(old.partition("\n")[0]), text)
        splits_end = not old[-1].isascii()
        if splits_start or splits_end or "\ufffd" in old or _beyond_ascii(old) != _beyond_ascii(new):
            raise InvalidRequest(
                f"The encoding of '{self._path}' is unknown. Change only ASCII characters, "
                "and make the old text start and end at a space or a line break."
            )


def with_plain_endings(text: str) -> str:
    return _ENDING.sub("\n", text)


def _beyond_ascii(text: str) -> list[str]:
    """Each run of other characters, with what may be the second byte of its last."""
    return re.findall(r"[^\0-\x7f]+[@-~]?", text)
