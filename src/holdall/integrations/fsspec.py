"""`holdall://SESSION/path` for fsspec, and so for pandas, PyArrow and DuckDB."""

import errno
import io
import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from glob import has_magic
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any

from holdall import Entry, NotFound
from holdall.integrations._errors import os_error, require_whole

try:
    from fsspec.callbacks import DEFAULT_CALLBACK  # type: ignore[import-untyped]
    from fsspec.compression import compr  # type: ignore[import-untyped]
    from fsspec.core import get_compression  # type: ignore[import-untyped]
    from fsspec.utils import isfilelike  # type: ignore[import-untyped]

    from holdall.integrations._fsspec_files import Compressed, Reader, Writer
    from holdall.integrations._fsspec_listing import Listing
    from holdall.integrations._fsspec_plan import Pair, Plan, is_below, parted, require_apart
except ModuleNotFoundError as missing:
    raise ImportError("Install Holdall's fsspec extra: pip install '.[fsspec]' in its folder.") from missing

_EDIT_PATHS, _EDIT_BYTES = 1000, 100_000
_WRITE_MODES = ("wb", "xb", "ab")


class HoldallFileSystem(Listing):
    """Each session is a folder at the top. The arguments are those of `Holdall`."""

    protocol = "holdall"
    # A cached instance would keep an old HOLDALL_TOKEN, and a client for every token that was ever passed.
    cachable = False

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
        (plan := Plan(self)).copy(path1, path2, recursive, maxdepth)
        plan.survey_sources()
        if wholes := self._wholes(plan, path1, recursive, maxdepth):
            require_apart(
                [(old, self._strip_protocol(new)) for old, new in plan.pairs if not plan.isdir(old)]
            )
            self._move_within(wholes)
        else:
            self._move(plan, named=set(self._strip_protocol(path1)) if isinstance(path1, list) else set())

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **options: Any) -> Any:
        names = Plan(self).expand_path(path, recursive=recursive)
        if options or (not isinstance(path, list) and names == [self._strip_protocol(path)]):
            return super().cat(path, recursive, on_error, **options)
        found: dict[str, Any] = {}
        for top, paths in self._by_session({name: name for name in names}):
            with suppress(FileNotFoundError), self._at(top) as (files, _):
                found |= {
                    paths[each]: data for each, data in files.read_many(paths, skip_unreadable=True).items()
                }
        for name in (each for each in names if each not in found):
            try:
                found[name] = self.cat_file(name)
            except OSError as error:
                if on_error == "raise":
                    raise
                if on_error == "return":
                    found[name] = error
        return {name: found[name] for name in names if name in found}

    def pipe(self, path: Any, value: bytes | None = None, **options: Any) -> None:
        if not isinstance(path, dict) or options or self._intrans:
            super().pipe(path, value, **options)
        else:
            self._store_many({name: memoryview(data) for name, data in path.items()})

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        **options: Any,
    ) -> None:
        (plan := Plan(self)).get(rpath, lpath, recursive, **options)
        plan.survey_sources()
        folders, pairs = parted(plan.pairs, plan.isdir)
        targets = [(source, _local_file(target)) for source, target in pairs]
        with _counting(callback, len(plan.pairs)):
            for folder in folders:
                Path(folder).mkdir(parents=True, exist_ok=True)
            self._download(targets)

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        **options: Any,
    ) -> None:
        if "mode" in options or self._intrans:
            super().put(lpath, rpath, recursive, callback, **options)
            return
        (plan := Plan(self)).put(lpath, rpath, recursive, **options)
        folders, pairs = parted(plan.pairs, lambda source: Path(source).is_dir())
        with _counting(callback, len(plan.pairs)):
            self._store_many({target: Path(source) for source, target in pairs})
            for folder in folders:
                self.makedirs(folder, exist_ok=True)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        with self._at(path, conflict=errno.EISDIR) as (files, inner):
            return files.read(inner, start=start, stop=end)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        self._put(path, io.BytesIO(memoryview(value)), mode)

    def get_file(
        self, rpath: str, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, **options: Any
    ) -> None:
        if lpath is None or isfilelike(lpath) or (info := self.info(rpath))["type"] == "directory":
            super().get_file(rpath, lpath, callback, **options)
            return
        with self._at(rpath) as (files, inner), _counting(callback, info["size"]):
            files.download(inner, _local_file(lpath))

    def put_file(
        self, lpath: str, rpath: str, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **_: Any
    ) -> None:
        if (source := Path(lpath)).is_dir():
            self.makedirs(rpath, exist_ok=True)
            return
        with _counting(callback, source.stat().st_size):
            self._put(rpath, source, mode)

    def open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        **options: Any,
    ) -> Any:
        if compression is None or mode not in _WRITE_MODES:
            return super().open(path, mode, block_size, cache_options, compression, **options)
        compress = compr[get_compression(self._strip_protocol(path), compression)]
        writer = super().open(path, mode, **options)
        return Compressed(compress(writer, mode=mode[0]), writer)

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **options: Any) -> Any:
        if mode == "rb":
            return Reader(self, path, **options)
        if mode not in _WRITE_MODES:
            raise NotImplementedError(f"The mode {mode!r} is not supported: use r, w, x or a.")
        return Writer(self, path, mode, autocommit=autocommit)

    def _put(self, path: str, source: Path | IO[bytes], mode: str) -> None:
        if not self._intrans:
            self._store(path, source, 0 if mode == "create" else None)
            return
        with (
            source.open("rb") if isinstance(source, Path) else source as stream,
            self.open(path, "xb" if mode == "create" else "wb") as file,
        ):
            shutil.copyfileobj(stream, file)

    def _store(self, path: str, source: Any, if_version: int | None) -> None:
        with self._at(path) as (files, inner):
            files.write(inner, source, if_version)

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

    def _by_session(self, values: Mapping[str, Any]) -> Iterable[tuple[str, dict[str, Any]]]:
        grouped: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in values.items():
            session_id, inner = self._split(name)
            grouped[session_id][inner] = value
        return grouped.items()


def _is_plain(path1: Any, path2: Any, maxdepth: int | None) -> bool:
    return isinstance(path1, str) and isinstance(path2, str) and not has_magic(path1) and maxdepth is None


def _local_file(path: str) -> str:
    """The client would save the file inside a folder that is there."""
    if Path(path).is_dir():
        raise os_error(errno.EISDIR, path)
    return path


@contextmanager
def _counting(callback: Any, total: int) -> Iterator[None]:
    callback.set_size(total)
    yield
    callback.relative_update(total)
