"""Matching paths against `.gitignore` files. Git compares bytes, so here each byte is one character."""

import codecs
import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from holdall._workspace.patterns import Pattern, Patterns

Read = Callable[[str], bytes | None]
# A file's patterns, and the length of its folder's path. The deepest file comes first.
_Layers = tuple[tuple[Patterns, int], ...]


class GitIgnores:
    """Reads a folder's `.gitignore` the first time that a path in that folder is matched."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._everything: _Layers = ((Patterns(_parse(b"*")), 0),)
        self._layers: dict[str, _Layers] = {}

    def match(self, path: str, name: str, is_folder: bool) -> bool:
        layers = self._layers_in(path[: -len(name)])
        if not path.isascii():
            path, name = _bytewise(path), _bytewise(name)
        for patterns, start in layers:
            if found := patterns.last_match(path[start:], name, is_folder):
                return not found.negated
        return False

    def _layers_in(self, folder: str) -> _Layers:
        """`folder` is empty, or ends in a slash."""
        if folder not in self._layers:
            self._layers[folder] = self._load(folder)
        return self._layers[folder]

    def _load(self, folder: str) -> _Layers:
        layers: _Layers = ()
        if folder:
            above, slash, name = folder[:-1].rpartition("/")
            if self.match(folder[:-1], name, True):
                return self._everything
            layers = self._layers_in(above + slash)
        # Git too goes on without a file that it cannot read.
        with suppress(OSError):
            if data := self._read(f"{folder}.gitignore"):
                return ((Patterns(_parse(data)), len(_bytewise(folder))), *layers)
        return layers


def _parse(data: bytes) -> Iterator[Pattern]:
    for line in data.removeprefix(codecs.BOM_UTF8).decode("latin-1").split("\n"):
        with suppress(ValueError):
            if pattern := Pattern.parse(line.removesuffix("\r").partition("\0")[0]):
                yield pattern


def _bytewise(path: str) -> str:
    return os.fsencode(path).decode("latin-1")
