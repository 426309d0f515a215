"""The part of the fsspec file system that makes folders, and copies, moves and deletes paths."""

import errno
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from glob import has_magic
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

from holdall import Entry, NotFound
from holdall.integrations._errors import os_error, require_whole
from holdall.integrations._fsspec_listing import Listing
from holdall.integrations._fsspec_plan import Pair, Plan, is_below, parted, require_apart

# Well within what one edit may name, even if links make the real paths longer.
_EDIT_PATHS, _EDIT_BYTES = 1000, 100_000


class Editing(Listing):
    """A base of `HoldallFileSystem`."""

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        if not (create_parents or self.isdir(self._parent(path))):
            raise os_error(errno.ENOENT, self._parent(path))
        self.makedirs(path)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists(path):
            raise os_error(errno.EEXIST, path)
        with self._at(path) as (files, inner):
            files.mkdir(inner)

    def rmdir(self, path: str) -> None:
        if self.info(path)["type"] != "directory":
            raise os_error(errno.ENOTDIR, path)
        self.rm_file(path)

    def rm_file(self, path: str) -> None:
        with self._at(path, conflict=errno.ENOTEMPTY) as (files, inner):
            files.delete(inner, recursive=False)

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        if recursive and maxdepth is not None:
            names = list(self._own_entries(Plan(self).expand_path(path, recursive, maxdepth)))
            recursive = False
        else:
            found = set(self.expand_path(path, maxdepth=maxdepth))
            names = [each for each in found if not (recursive and is_below(each, found))]
        emptied: set[str] = set()
        for top, paths, _same in self._in_edits((each, each) for each in sorted(names, reverse=True)):
            # A folder that was never made by name went with its last file, perhaps in an earlier edit.
            left = [
                each for each in paths if f"{top}/{each}" not in emptied or self._is_there(f"{top}/{each}")
            ]
            if left:
                with self._at(top, conflict=errno.ENOTEMPTY) as (files, _):
                    require_whole(files.delete(left, recursive=recursive))
            emptied.update(f"{top}/{folder}" for each in paths for folder in PurePosixPath(each).parents)

    def copy(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        """Within a session, one file or folder is copied in one edit."""
        if recursive and self._is_one_edit(path1, path2, maxdepth):
            with self._at(path1) as (files, old):
                require_whole(files.copy(old, self._target(path1, path2), follow=True))
            return
        (plan := Plan(self)).copy(path1, path2, recursive, maxdepth)
        plan.survey_sources()
        pairs = (wholes := self._wholes(plan, path1, recursive, maxdepth)) or plan.pairs
        # As in fsspec itself, a recursive copy passes over a link that leads nowhere.
        usual = "ignore" if recursive and isinstance(path1, str) else "raise"
        if (options.get("on_error") or usual) == "ignore":
            pairs = [each for each in pairs if plan.type_of(each[0])]
        if wholes:
            self._copy_within(pairs)
        else:
            self._copy(pairs, plan)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        self.copy([path1], [path2])

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> None:
        """Within a session, one file or folder moves in one edit."""
        if not recursive and _is_plain(path1, path2, maxdepth) and self.isdir(path1):
            raise os_error(errno.EISDIR, path1)
        if self._is_one_edit(path1, path2, maxdepth):
            with self._at(path1) as (files, old):
                require_whole(files.move(old, self._target(path1, path2)))
            return
        # The inherited form deletes whatever matches afterwards, and so can delete the copies.
        (plan := Plan(self)).copy(path1, self._real_if_a_folder(path2), recursive, maxdepth)
        plan.survey_sources()
        if recursive and isinstance(path1, list) and isinstance(path2, list):
            plan.add_contents(maxdepth)
        if wholes := self._wholes(plan, path1, recursive, maxdepth):
            require_apart(
                [(old, self._strip_protocol(new)) for old, new in plan.pairs if not plan.isdir(old)]
            )
            self._move_within(wholes)
        else:
            self._move(plan, named=set(self._strip_protocol(path1)) if isinstance(path1, list) else set())

    def _copy(self, wanted: list[Pair], plan: Plan) -> None:
        folders, pairs = parted(wanted, plan.isdir)
        if taken := next(filter(self.isfile, folders), None):
            raise os_error(errno.EEXIST, taken)
        across = [each for each in pairs if not self._is_one_session(*each)]
        with tempfile.TemporaryDirectory() as scratch:
            self._download([(source, f"{scratch}/{place}") for place, (source, _) in enumerate(across)])
            self._store_many({target: Path(scratch, str(place)) for place, (_, target) in enumerate(across)})
        self._copy_within(each for each in pairs if self._is_one_session(*each))
        for folder in folders:
            self.makedirs(folder, exist_ok=True)

    def _copy_within(self, pairs: Iterable[Pair]) -> None:
        for top, old, new in self._in_edits(pairs):
            with self._at(top) as (files, _):
                require_whole(files.copy(old, new, follow=True))

    def _move_within(self, pairs: Iterable[Pair]) -> None:
        for top, old, new in self._in_edits(pairs):
            with self._at(top) as (files, _):
                require_whole(files.move(old, new))

    def _wholes(self, plan: Plan, path1: Any, recursive: bool, maxdepth: int | None) -> list[Pair]:
        """What a pattern matched, if each match can go with all that it holds and stay in its session."""
        is_whole = recursive and maxdepth is None and isinstance(path1, str)
        if not (is_whole and all(self._is_one_session(*each) for each in plan.pairs)):
            return []
        # An edit cannot name a session's top.
        sources = {old for old, _ in plan.pairs if self._split(old)[1]}
        return [each for each in plan.pairs if each[0] in sources and not is_below(each[0], sources)]

    def _move(self, plan: Plan, *, named: Set[str]) -> None:
        pairs = [(self._strip_protocol(old), self._strip_protocol(new)) for old, new in plan.pairs]
        leaves = [each for each in pairs if not plan.isdir(each[0])]
        require_apart(leaves)
        plain = {each[0] for each in leaves if self._is_one_session(*each)}
        entries = self._own_entries(old for old, _ in pairs if old not in plain)
        folders, links = (
            {name for name in entries if entries[name].type == kind} for kind in ("folder", "link")
        )
        within = {old: new for old, new in pairs if self._is_one_session(old, new) and old not in folders}
        self._copy([each for each in pairs if each[0] not in within], plan)
        self._move_within(each for each in within.items() if each[0] in named or not is_below(each[0], links))
        targets = {new for _, new in pairs}
        for name in (each for each in reversed(entries) if each not in within):
            with self._at(name) as (files, inner):
                if name not in folders:
                    files.delete(inner, if_version=entries[name].version)
                elif inner and name not in targets and self.exists(name) and not self.ls(name):
                    files.delete(inner, recursive=False)

    def _own_entries(self, names: Iterable[str]) -> dict[str, Entry]:
        """In order, with each link as itself, and without what one of those links leads to."""
        entries, links = {}, set[str]()
        surveyed = self._survey(names := sorted(names))
        for name in names:
            if not is_below(name, links):
                with self._at(name) as (files, inner):
                    entries[name] = surveyed.get(name) or files.stat(inner)
                if entries[name].type == "link":
                    links.add(name)
        return entries

    def _real_if_a_folder(self, path: Any) -> Any:
        """A move into a linked folder must not take the link for the path to replace."""
        if isinstance(path, str) and self._strip_protocol(path):
            with suppress(FileNotFoundError), self._at(path) as (files, inner):
                if (entry := files.stat(inner, follow=True)).type == "folder":
                    return f"{self._split(path)[0]}/{entry.path}/"
        return path

    def _is_there(self, path: str) -> bool:
        """Unlike `exists`, it does not go through a link."""
        with self._at(path) as (files, inner), suppress(NotFound):
            return bool(files.stat(inner))
        return False

    def _is_one_edit(self, path1: Any, path2: Any, maxdepth: int | None) -> bool:
        return _is_plain(path1, path2, maxdepth) and self._is_one_session(path1, path2)

    def _is_one_session(self, path1: str, path2: str) -> bool:
        return self._split(path1)[0] == self._split(path2)[0]

    def _target(self, path1: str, path2: str) -> str:
        """As `cp` and `mv` choose it: within a folder that is there."""
        old, new = self._split(path1)[1], self._split(path2)[1]
        if new != old and not path1.endswith("/") and (path2.endswith("/") or self.isdir(path2)):
            return f"{new}/{old.rpartition('/')[2]}".lstrip("/")
        return new

    def _in_edits(self, pairs: Iterable[Pair]) -> Iterator[tuple[str, list[str], list[str]]]:
        """A session, and as many of its old and new paths as one edit takes."""
        for top, own in groupby(pairs, lambda pair: self._split(pair[0])[0]):
            inner = [(self._split(old)[1], self._split(new)[1]) for old, new in own]
            longest = max(
                len(json.dumps(each, ensure_ascii=False).encode(errors="replace")) for each in inner
            )
            for start in range(0, len(inner), step := min(_EDIT_PATHS, max(1, _EDIT_BYTES // longest))):
                old, new = map(list, zip(*inner[start : start + step], strict=True))
                yield top, old, new

    def _store_many(self, sources: Mapping[str, Path | memoryview]) -> None:
        for top, paths in self._by_session(sources):
            with self._at(top) as (files, _):
                files.write_many(paths)

    def _download(self, pairs: list[Pair]) -> None:
        while pairs:
            targets = dict(pairs)
            for top, paths in self._by_session(targets):
                with self._at(top) as (files, _):
                    files.download_many(paths, overwrite=True)
            # One source may have several targets.
            pairs = [(source, target) for source, target in pairs if targets[source] != target]

    def _by_session(self, values: Mapping[str, Any]) -> Iterable[tuple[str, dict[str, Any]]]:
        grouped: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in values.items():
            session_id, inner = self._split(name)
            grouped[session_id][inner] = value
        return grouped.items()


def _is_plain(path1: Any, path2: Any, maxdepth: int | None) -> bool:
    return isinstance(path1, str) and isinstance(path2, str) and not has_magic(path1) and maxdepth is None
