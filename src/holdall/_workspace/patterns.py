"""Patterns in gitignore's syntax.

As in Git, a pattern matches an entry itself, and what lies in a folder is left to whoever walks it. pathspec
matches a folder's contents too, so its results for nested files cannot be combined into Git's.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_NAMED_SET = r"\[:[^]]*:\]"
_SET_MEMBER = re.compile(rf"({_NAMED_SET})|(\\.|[^\\])(?:-(\\.|[^]\\]))?", re.DOTALL)
# A set's first member may be `]`.
_TOKEN = re.compile(
    rf"\*+|\\.|\[[!^]?+(?>{_SET_MEMBER.pattern})(?:(?!\])(?>{_SET_MEMBER.pattern}))*+\]|.", re.DOTALL
)
_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.?|[^ ]))*+", re.DOTALL)
_NAMED_SETS = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r" \t\n\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}
_ANY_FOLDERS, _ANY_LETTERS = "(?:[^/]+/)*", "[^/]*"


class Pattern(NamedTuple):
    """`glob` is the line without its `!` and its outer slashes. An anchored one matches a whole path."""

    glob: str
    negated: bool
    anchored: bool
    folders_only: bool
    expression: str

    @classmethod
    def parse(cls, line: str) -> "Pattern | None":
        """None for a comment or a blank line. Raises ValueError for a line that could match nothing."""
        trimmed = _WITHOUT_TRAILING_SPACES.match(line)
        if not trimmed or not trimmed[0] or line.startswith("#"):
            return None
        text = trimmed[0].removeprefix("!")
        glob = text.removesuffix("/").removeprefix("/")
        try:
            expression = _translate(glob)
        except ValueError as error:
            raise ValueError(f"{line!r} {error}") from None
        return cls(glob, line.startswith("!"), "/" in text[:-1], text.endswith("/"), expression)

    def matches(self, path: str, is_folder: bool) -> bool:
        subject = path if self.anchored else path.rpartition("/")[2]
        return (is_folder or not self.folders_only) and bool(re.fullmatch(self.expression, subject))

    def spells_out_a_name(self) -> bool:
        return not any(token[0] in "*?[" for token in _names(self.glob)[-1])

    def folders(self) -> Iterator["Pattern"]:
        """A pattern for each folder on the way to what this one matches."""
        names = ["".join(tokens) for tokens in _names(self.glob)]
        for depth in range(1, len(names)):
            glob = "/".join(names[:depth])
            yield Pattern(glob, self.negated, True, True, _translate(glob))


class Patterns:
    """Finds the last pattern that matches with two searches, however many patterns there are."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self.all = list(patterns)
        self._for_files, self._for_folders = (
            (self._search(anchored=False, is_folder=each), self._search(anchored=True, is_folder=each))
            for each in (False, True)
        )

    def last_match(self, path: str, name: str, is_folder: bool) -> Pattern | None:
        (names, name_places), (paths, path_places) = self._for_folders if is_folder else self._for_files
        by_name, by_path = names.fullmatch(name), paths.fullmatch(path)
        if not (by_name or by_path):
            return None
        found = ((by_name, name_places), (by_path, path_places))
        return self.all[
            max(places[match.lastindex - 1] for match, places in found if match and match.lastindex)
        ]

    def _search(self, *, anchored: bool, is_folder: bool) -> tuple[re.Pattern[str], list[int]]:
        """The last pattern comes first, and an empty group after each tells which one matched."""
        places = [
            place
            for place, each in reversed(list(enumerate(self.all)))
            if each.anchored == anchored and (is_folder or not each.folders_only)
        ]
        return re.compile(
            "|".join(rf"{self.all[place].expression}\Z()" for place in places) or "(?!)"
        ), places


def _names(glob: str) -> list[list[str]]:
    """The tokens of each name in the path."""
    names: list[list[str]] = [[]]
    for token in _TOKEN.finditer(glob):
        if token[0] in ("/", r"\/"):
            names.append([])
        else:
            names[-1].append(token[0])
    return names


def _translate(glob: str) -> str:
    *folders, last = _names(glob)
    if not last:
        raise ValueError("has no name")
    pieces = [_ANY_FOLDERS if _is_globstar(each) else f"{_translate_name(each)}/" for each in folders]
    pieces += [_ANY_FOLDERS, "[^/]+"] if _is_globstar(last) else [_translate_name(last)]
    return _joined(pieces, wildcard=_ANY_FOLDERS)


def _is_globstar(tokens: list[str]) -> bool:
    return len(tokens) == 1 and tokens[0].startswith("**")


def _translate_name(tokens: list[str]) -> str:
    return _joined(map(_translate_token, tokens), wildcard=_ANY_LETTERS)


def _joined(pieces: Iterable[str], *, wildcard: str) -> str:
    """Every wildcard but the last keeps its shortest match and never backtracks, so `*a*a*a*a*b` is quick."""
    runs = [""]
    for piece in pieces:
        if piece == wildcard:
            runs.append("")
        else:
            runs[-1] += piece
    middle = "".join(f"(?>{wildcard}?{run})" for run in runs[1:-1])
    return runs[0] if len(runs) == 1 else f"{runs[0]}{middle}{wildcard}{runs[-1]}"


def _translate_token(token: str) -> str:
    if token == "[":
        raise ValueError("has a [ that is not closed")
    if token == "\\":
        raise ValueError("ends in a backslash")
    if token.startswith("["):
        return _translate_set(token[1:-1])
    return {"*": _ANY_LETTERS, "?": "[^/]"}.get(token[0]) or re.escape(token[-1])


def _translate_set(inside: str) -> str:
    negated = inside.startswith(("!", "^"))
    members = ""
    for named, low, high in _SET_MEMBER.findall(inside[negated:]):
        if named and named not in _NAMED_SETS:
            raise ValueError(f"has the unknown set {named}")
        members += _NAMED_SETS[named] if named else re.escape(low[-1])
        if high and high[-1] > low[-1]:
            members += f"-{re.escape(high[-1])}"
    return f"(?!/)[{'^' * negated}{members}]"
