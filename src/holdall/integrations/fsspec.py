"""`holdall://SESSION/path` for fsspec, and so for pandas, PyArrow and DuckDB."""

import errno
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from holdall.integrations._errors import os_error

try:
    from fsspec.callbacks import DEFAULT_CALLBACK  # type: ignore[import-untyped]
    from fsspec.compression import compr  # type: ignore[import-untyped]
    from fsspec.core import get_compression  # type: ignore[import-untyped]
    from fsspec.utils import isfilelike  # type: ignore[import-untyped]

    from holdall.integrations._fsspec_editing import Editing
    from holdall.integrations._fsspec_files import Compressed, Reader, Writer
    from holdall.integrations._fsspec_plan import Plan, parted
except ModuleNotFoundError as missing:
    raise ImportError("Install Holdall's fsspec extra: pip install '.[fsspec]' in its folder.") from missing

_WRITE_MODES = ("wb", "xb", "ab")


class HoldallFileSystem(Editing):
    """Each session is a folder at the top. The arguments are those of `Holdall`."""

    protocol = "holdall"
    # A cached instance would keep an old HOLDALL_TOKEN, and a client for every token that was ever passed.
    cachable = False

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **options: Any) -> Any:
        if options:
            return super().cat(path, recursive, on_error, **options)
        names = Plan(self).expand_path(path, recursive=recursive)
        if not isinstance(path, list) and names == [self._strip_protocol(path)]:
            return self.cat_file(names[0])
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
