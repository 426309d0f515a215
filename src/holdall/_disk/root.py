"""Reaching the paths under a folder without following any symbolic link."""

import errno
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from holdall._disk.stamps import IS_POSIX, Stamp, stamp_fields

_READ = os.O_RDONLY | sum(getattr(os, each, 0) for each in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class Root:
    """Opens each folder relative to the one above, so a link that is swapped in later is not followed.

    Windows has no such calls, and there each folder is checked just before use. For one thread at a time.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._folder = ""
        self._names: list[str] = []
        self._descriptors: list[int] = []

    def close(self) -> None:
        """The next use opens the folders afresh."""
        while self._descriptors:
            os.close(self._descriptors.pop())
        self._folder, self._names = "", []

    def at(self, path: str) -> tuple[str, int | None]:
        """A name and a `dir_fd` for the functions of `os`. They are valid until the next call."""
        folder, _, name = path.rpartition("/")
        opened = self.folder(folder)
        return (f"{opened}/{name}", None) if isinstance(opened, str) else (name, opened)

    def folder(self, path: str) -> int | str:
        """Its descriptor, or on Windows its path. `NotADirectoryError` if a file or a link is in the way."""
        if path == self._folder and self._descriptors:
            return self._descriptors[-1]
        names = path.split("/") if path else []
        if not IS_POSIX:
            return self._checked(names)
        if not self._descriptors:
            self._descriptors.append(os.open(self.path, os.O_RDONLY | os.O_DIRECTORY))
        while self._names != names[: len(self._names)]:
            self._names.pop()
            os.close(self._descriptors.pop())
        try:
            for name in names[len(self._names) :]:
                self._descriptors.append(os.open(name, _READ | os.O_DIRECTORY, dir_fd=self._descriptors[-1]))
                self._names.append(name)
        except OSError as error:
            raise _not_a_folder() if error.errno == errno.ELOOP else error from None
        finally:
            self._folder = "/".join(self._names)
        return self._descriptors[-1]

    def stamp(self, path: str) -> Stamp | None:
        try:
            name, folder = self.at(path)
            return Stamp.of(os.lstat(name, dir_fd=folder))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                return None
            raise

    def changed(self, stamps: Mapping[str, list[int] | None]) -> list[str]:
        """The paths that do not have these stamps, or cannot be reached.

        Much quicker than `stamp` for each, since it opens no folder. It checks each once, from the top.
        """
        top, descriptor = self.at("")
        reached, found = {"": True}, []

        def reach(folder: str) -> bool:
            if folder not in reached:
                reached[folder] = False
                if reach(folder.rpartition("/")[0]):
                    reached[folder] = _is_folder(os.lstat(top + folder, dir_fd=descriptor))
            return reached[folder]

        for path, stamp in stamps.items():
            try:
                if not (
                    (reached.get(folder := path.rpartition("/")[0]) or reach(folder))
                    and [*stamp_fields(os.lstat(top + path, dir_fd=descriptor))] == stamp
                ):
                    found.append(path)
            except OSError:
                found.append(path)
        return found

    def link_target(self, path: str) -> str:
        name, folder = self.at(path)
        return os.readlink(name, dir_fd=folder)

    @contextmanager
    def opened(self, path: str) -> Iterator[tuple[int, Stamp]]:
        """A regular file's descriptor. Closing it drops every POSIX lock of this process on that file."""
        name, folder = self.at(path)
        descriptor = os.open(name, _READ, dir_fd=folder)
        try:
            if not (stamp := Stamp.of(os.fstat(descriptor))).is_file:
                raise OSError(errno.EINVAL, "not a regular file")
            yield descriptor, stamp
        finally:
            os.close(descriptor)

    def _checked(self, names: list[str]) -> str:
        path = self.path
        for name in names:
            if not _is_folder(os.lstat(path := f"{path}/{name}")):
                raise _not_a_folder()
        return path


def _is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and (IS_POSIX or not getattr(status, "st_reparse_tag", None))


def _not_a_folder() -> OSError:
    return OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
