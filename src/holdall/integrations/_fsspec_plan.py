"""Letting fsspec work out which path goes where, so that the files can then go together."""

import errno
import posixpath
from bisect import bisect_left
from collections.abc import Callable, Iterable, Set
from pathlib import PurePosixPath
from typing import Any

from fsspec.spec import AbstractFileSystem  # type: ignore[import-untyped]

from holdall.integrations._fsspec_files import info_of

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
        self._surveyed: list[str] = []
        self._folders: set[str] = set()

    def survey(self, names: Iterable[str]) -> None:
        """Learns about many paths from one listing, where that is quicker than asking about each."""
        unknown = {name for name in map(self._strip_protocol, names) if self._types.get(name) != "file"}
        if found := self._fs._survey(unknown):
            self._surveyed = sorted(found)
            own = (info_of(name, entry) for name, entry in found.items() if entry.type != "link")
            self._types |= {each["name"]: each["type"] for each in own}
            self._folders = {name for name, entry in found.items() if entry.type == "folder"}

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> Any:
        if recursive and isinstance(path, list):
            self.survey(path)
        return super().expand_path(path, recursive, maxdepth, **options)

    def find(
        self, path: str, maxdepth: int | None = None, withdirs: bool = False, detail: bool = False, **_: Any
    ) -> Any:
        if self._types.get(path) == "file" and not detail:
            return [path]
        if path in self._folders and withdirs and not detail:
            # "0" is the character after "/".
            within = self._surveyed[
                bisect_left(self._surveyed, f"{path}/") : bisect_left(self._surveyed, f"{path}0")
            ]
            return [
                path,
                *(each for each in within if maxdepth is None or each.count("/", len(path)) <= maxdepth),
            ]
        found = self._fs.find(path, maxdepth, withdirs, detail=True)
        self._types |= {name: each["type"] for name, each in found.items()}
        return found if detail else list(found)

    def info(self, path: str, **_: Any) -> Any:
        return self._fs.info(path)

    def exists(self, path: str, **_: Any) -> bool:
        return path in self._types or self._fs.exists(path)

    def isdir(self, path: str) -> bool:
        return self.type_of(path) == "directory"

    def type_of(self, path: str) -> str | None:
        """Of what it leads to. None if it is missing, or is a link that leads nowhere."""
        kind = self._types.get(self._strip_protocol(path)) or self._fs._type(path)
        return None if kind == "other" else kind

    def survey_sources(self) -> None:
        self.survey(old for old, _ in self.pairs if self._strip_protocol(old) not in self._types)

    def add_contents(self, maxdepth: int | None) -> None:
        """fsspec pairs two lists as they are, and leaves out what a folder in them holds."""
        named = {self._strip_protocol(old): new for old, new in self.pairs}
        within = {
            name: self._strip_protocol(named[folder]) + name.removeprefix(folder)
            for folder in sorted(filter(self.isdir, named))
            for name in self.find(folder, maxdepth, withdirs=True)
        }
        self.pairs += [each for each in within.items() if each[0] not in named]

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
