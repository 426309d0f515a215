"""Letting fsspec work out which path goes where, so that the files can then go together."""

import errno
import posixpath
from collections.abc import Callable, Set
from pathlib import PurePosixPath
from typing import Any

from fsspec.spec import AbstractFileSystem  # type: ignore[import-untyped]

Pair = tuple[str, str]


class Plan(AbstractFileSystem):  # type: ignore[misc]
    """Its `get`, `put` and `copy` only note each source and target. It remembers what listings showed."""

    cachable = False

    def __init__(self, fs: AbstractFileSystem) -> None:
        super().__init__()
        self.pairs: list[Pair] = []
        self._fs = fs
        self._strip_protocol = fs._strip_protocol
        self._types: dict[str, str] = {}

    def find(
        self, path: str, maxdepth: int | None = None, withdirs: bool = False, detail: bool = False, **_: Any
    ) -> Any:
        if self._types.get(path) == "file" and not detail:
            return [path]
        found = self._fs.find(path, maxdepth, withdirs, detail=True)
        self._types |= {name: each["type"] for name, each in found.items()}
        return found if detail else list(found)

    def info(self, path: str, **_: Any) -> Any:
        return self._fs.info(path)

    def exists(self, path: str, **_: Any) -> bool:
        return path in self._types or self._fs.exists(path)

    def isdir(self, path: str) -> bool:
        return bool(self._types[path] == "directory" if path in self._types else self._fs.isdir(path))

    def _note(self, source: Any, target: Any, **_: Any) -> None:
        self.pairs.append((str(source), str(target)))

    get_file = put_file = cp_file = _note


def parted(pairs: list[Pair], is_folder: Callable[[str], bool]) -> tuple[list[str], list[Pair]]:
    """The folders to make, and the pairs of files. Folders in between come about by themselves."""
    sources = {source for source, _ in pairs}
    parents = {posixpath.dirname(each) for each in sources}
    folders = {each for each in sources if each in parents or is_folder(each)}
    between = {each for each in folders & parents if posixpath.dirname(each) in folders}
    made = [target for source, target in pairs if source in folders and source not in between]
    return made, [pair for pair in pairs if pair[0] not in folders]


def require_apart(moves: list[Pair]) -> None:
    """No file of a move may land on another of them, whether that has yet to go or has just arrived."""
    holders = {source: source for source, _ in moves}
    for source, target in moves:
        if (other := holders.setdefault(target, source)) != source:
            raise OSError(errno.EINVAL, f"'{source}' would replace '{other}'. Nothing was moved", target)


def is_below(name: str, folders: Set[str]) -> bool:
    return not folders.isdisjoint(map(str, PurePosixPath(name).parents))
