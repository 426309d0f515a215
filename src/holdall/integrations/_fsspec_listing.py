"""The part of the fsspec file system that finds and describes paths."""

import errno
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from fsspec.spec import AbstractFileSystem  # type: ignore[import-untyped]

from holdall import Conflict, Entry, Files, Holdall, NotFound
from holdall.integrations._errors import os_error, os_errors
from holdall.integrations._fsspec_files import Info, info_of

# A page of a listing takes about as long as asking about this many paths.
_PATHS_PER_PAGE = 8


class Listing(AbstractFileSystem):  # type: ignore[misc]
    """A base of `HoldallFileSystem`."""

    def __init__(self, url: str | None = None, token: Any = None, **options: Any) -> None:
        super().__init__(**options)
        known = {name: options[name] for name in ("retries", "parallel", "cache_dir") if name in options}
        self.client = Holdall(url, token, **known)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return "/".join(part for part in super()._strip_protocol(path).split("/") if part not in ("", "."))

    def info(self, path: str, **_: Any) -> Info:
        if not (name := self._strip_protocol(path)):
            return info_of("", Entry(path="", type="folder"))
        with self._at(name) as (files, inner):
            return info_of(name, files.stat(inner, follow=True))

    # The inherited forms of these three take an outage or an expired token for a missing file.
    def exists(self, path: str, **_: Any) -> bool:
        return self._type(path) is not None

    def isfile(self, path: str) -> bool:
        return self._type(path) == "file"

    def isdir(self, path: str) -> bool:
        return self._type(path) == "directory"

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"] or 0, UTC)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        if name := self._strip_protocol(path):
            top, *within = self._tree(name, recursive=False)
            found = within if top["type"] == "directory" else [top]
        else:
            with os_errors(name):
                found = [
                    info_of(each.session_id, Entry(path="", type="folder")) for each in self.client.sessions()
                ]
        return found if detail else [each["name"] for each in found]

    def find(
        self, path: str, maxdepth: int | None = None, withdirs: bool = False, detail: bool = False, **_: Any
    ) -> Any:
        """One listing for the whole tree, so it shows one moment."""
        if not (name := self._strip_protocol(path)):
            return super().find(name, maxdepth, withdirs, detail, on_error="raise")
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        found = []
        with suppress(FileNotFoundError):
            found = self._tree(name, recursive=maxdepth != 1)
        wanted = {
            each["name"]: each
            for each in found
            if (withdirs or each["type"] != "directory")
            and (maxdepth is None or each["name"].count("/") - name.count("/") <= maxdepth)
        }
        return wanted if detail else list(wanted)

    def du(self, path: str, total: bool = True, maxdepth: int | None = None, **options: Any) -> Any:
        found = self.find(path, maxdepth, detail=True, **options)
        sizes = {name: each["size"] for name, each in found.items()}
        return sum(sizes.values()) if total else sizes

    def _split(self, path: str) -> tuple[str, str]:
        session_id, _, inner = self._strip_protocol(path).partition("/")
        return session_id, inner

    @contextmanager
    def _at(self, path: str, *, conflict: int = errno.EIO) -> Iterator[tuple[Files, str]]:
        """The session's files and the path among them, with the errors that fsspec's users expect."""
        session_id, inner = self._split(path)
        with os_errors(path, conflict=conflict):
            yield self.client.session(session_id).files, inner

    def _type(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except FileNotFoundError:
            return None

    def _file(self, path: str) -> Entry:
        with self._at(path) as (files, inner):
            entry = files.stat(inner, follow=True)
        if entry.type != "file":
            raise os_error(errno.EISDIR, path)
        return entry

    def _survey(self, names: Collection[str]) -> dict[str, Entry]:
        """All that is in the folder that these share, with links as links.

        It is empty if asking about each name would be quicker, so a name that it lacks may still exist.
        """
        pages = len(names) // _PATHS_PER_PAGE
        if not (pages and (shared := posixpath.commonpath(list(map(posixpath.dirname, names))))):
            return {}
        found, page = {}, None
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            self._at(shared, conflict=errno.ENOTDIR) as (files, inner),
        ):
            real = files.stat(inner, follow=True).path
            for _ in range(pages):
                listed = files.list_page(real, recursive=True, page=page)
                for entry in listed.entries:
                    found[f"{shared}/{entry.path.removeprefix(real).lstrip('/')}"] = entry
                if not (page := listed.next_page):
                    return found
        return {}

    def _tree(self, path: str, *, recursive: bool) -> list[Info]:
        """What is at the path, and then what is in it. Each link is described by what it leads to."""
        with self._at(path) as (files, inner):
            top = files.stat(inner, follow=True)
            found = [info_of(path, top)]
            for entry in files.list(top.path, recursive) if top.type == "folder" else []:
                name = f"{path}/{entry.path.removeprefix(top.path).lstrip('/')}"
                if entry.type == "link":
                    with suppress(NotFound, Conflict):
                        entry = files.stat(entry.path, follow=True)
                found.append(info_of(name, entry))
        return found
