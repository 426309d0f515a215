"""Decoding a file's bytes, and replacing some of its text without changing any other byte."""

import re
from contextlib import suppress
from itertools import chain, repeat
from typing import NamedTuple

from holdall._errors import InvalidRequest
from holdall_service.protocol.files import Entry

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = {
    "\ufeff".encode(each): each for each in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}
_ENDING = re.compile(r"\r\n|\r(?!\n)|(?<!\r)\n")
_GUESS = "cp1252"
LONGEST_CHARACTER = 4


class Decoded(NamedTuple):
    text: str
    encoding: str | None
    """None if it is unknown, and the text is a guess."""
    stop: int
    """The offset in the file after the last byte that was used."""


def mark_of(head: bytes) -> bytes:
    return next((mark for mark in _MARKS if head.startswith(mark)), b"")


def decoded(data: bytes, entry: Entry, *, mark: bytes, start: int = 0) -> Decoded:
    """The bytes from `start`, by the file's mark, or its declared charset, or UTF-8, or else Windows-1252.

    A character that either end cuts in two is left out.
    """
    encoding, stop = _MARKS.get(mark) or entry.charset or "utf-8", start + len(data)
    body = data[max(len(mark) - start, _bytes_of_a_cut_character(data, encoding, start)) :]
    try:
        try:
            found = Decoded(body.decode(encoding), encoding, stop)
        except UnicodeDecodeError as error:
            if stop == entry.size or (cut := len(body) - error.start) >= LONGEST_CHARACTER:
                raise
            found = Decoded(body[: error.start].decode(encoding), encoding, stop - cut)
    except (UnicodeError, LookupError):
        found = Decoded(data[max(len(mark) - start, 0) :].decode(_GUESS, "replace"), None, stop)
    if "\0" in found.text:
        raise InvalidRequest(
            f"'{entry.path}' is not text, or its encoding was not declared.", code="not_text"
        )
    return found


def _bytes_of_a_cut_character(data: bytes, encoding: str, start: int) -> int:
    if encoding == "utf-8" and start:
        return len(head := data[: LONGEST_CHARACTER - 1]) - len(head.lstrip(bytes(range(0x80, 0xC0))))
    return -start % {"utf-16": 2, "utf-32": 4}.get(encoding[:6].lower(), 1)


class EditableText:
    """`plain` is the whole text, with each line ending in a line feed."""

    def __init__(self, data: bytes, entry: Entry) -> None:
        self._path, self._mark = entry.path, mark_of(data)
        self._body = data.removeprefix(self._mark)
        self._text, encoding, _ = decoded(data, entry, mark=self._mark)
        self._encoding, self._is_guessed = encoding or _GUESS, encoding is None
        self.plain = with_plain_endings(self._text)

    def replaced(self, old: str, new: str) -> bytes:
        """The file's bytes with each `old` replaced. In both strings, lines end as they do in `plain`."""
        text = self._exact()
        if self._is_guessed:
            self._require_safe_in_any_encoding(text, old, new)
        first, *later = new.split("\n")
        usual = found[0] if (found := _ENDING.search(text)) else "\n"

        def replacement(match: re.Match[str]) -> str:
            own = _ENDING.findall(match[0])
            endings = chain(own, repeat(own[-1] if own else usual))
            return first + "".join(next(endings) + line for line in later)

        pattern = f"(?:{_ENDING.pattern})".join(map(re.escape, old.split("\n")))
        try:
            return self._mark + self._encoded(re.sub(pattern, replacement, text))
        except UnicodeEncodeError as error:
            lacking = error.object[error.start]
            raise InvalidRequest(
                f"'{self._path}' is in {self._encoding}, which has no {lacking!a}."
            ) from None

    def _exact(self) -> str:
        """Some encodings can spell one text in two ways, and Windows-1252 leaves five bytes undefined."""
        with suppress(UnicodeError):
            text = self._body.decode(_GUESS, "surrogateescape") if self._is_guessed else self._text
            if self._encoded(text) == self._body:
                return text
        raise InvalidRequest(f"An edit would change other bytes of '{self._path}' ({self._encoding}).")

    def _encoded(self, text: str) -> bytes:
        return text.encode(self._encoding, "surrogateescape" if self._is_guessed else "strict")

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
