"""Showing a file to a model as plain text, and editing it without changing any other byte."""

import re
from contextlib import suppress
from itertools import chain, repeat

from holdall import Entry, InvalidRequest

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = {
    "\ufeff".encode(each): each for each in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}
_ENDING = re.compile(r"\r\n|\r(?!\n)|(?<!\r)\n")
_GUESS = "cp1252"


class Text:
    """Read by its byte order mark, or its declared charset, or as UTF-8, or else as Windows-1252."""

    def __init__(self, data: bytes, entry: Entry) -> None:
        self._path = entry.path
        self._mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        self._body = data.removeprefix(self._mark)
        self._encoding, self._is_guessed = _MARKS.get(self._mark) or entry.charset or "utf-8", False
        try:
            self._text = self._body.decode(self._encoding)
        except (UnicodeError, LookupError):
            self._encoding, self._is_guessed = _GUESS, True
            self._text = self._body.decode(_GUESS, "replace")
        if "\0" in self._text:
            raise InvalidRequest(f"'{self._path}' is not text, or its encoding was not declared.")
        self.shown = with_plain_endings(self._text)

    def replaced(self, old: str, new: str) -> bytes:
        """The file's bytes with each `old` replaced. In both strings, lines end as they do in `shown`."""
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
