"""Making a pull's changes on disk, safely against a kill and without following a symbolic link.

A file is first written as a draft: a temporary file under `.holdall/`. The state records the draft, and it is
then renamed into place. Removals and open folders (see `state`) are recorded ahead in the same way.
"""

import errno
import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from holdall._disk import drafts
from holdall._disk.drafts import Packed, Wanted, Written
from holdall._disk.stamps import IS_POSIX, Stamp
from holdall._errors import CorruptDownload, local_file
from holdall._workspace import journals
from holdall._workspace.local import Local, remove_scratch
from holdall._workspace.scan import DRAFT_NAME
from holdall._workspace.state import KEEP_MODE, Known, mode_of
from holdall_service.protocol.paths import FOLDER_MODE, STATE_FOLDER, all_folders_of

INCOMING = f"{STATE_FOLDER}/incoming"
_OWNER = 0o700
# From this many files, the reader process saves more time by writing their drafts than it takes to start.
_MANY_FILES = 500


class Arrival(NamedTuple):
    """A file, link or folder of the session, as a pull would put it on disk."""

    path: str
    known: Known
    """The record that the path will have. Its mode is the one to give the file."""
    mtime_ns: int
    target: str | None = None
    """Where it points, if it is a symbolic link."""
    is_umasked: bool = False
    """No mode was stored for it, so the umask decides."""
    replaces: Stamp | None = None
    """The stamp of what it overwrites. If the path no longer has that stamp, it is left alone."""


class Draft(NamedTuple):
    arrival: Arrival
    name: str
    """Its path within the workspace."""
    known: Known
    """The arrival's record, with the mode that the draft actually got."""
    may_be_database: bool


class Placer:
    """One thread may make drafts while another does the rest."""

    def __init__(self, local: Local, *, force: bool) -> None:
        self._force = force
        self._local = local
        self._root = local.root
        self._state = local.state
        self._ready = {""}
        self._folder_times: dict[str, int] = {}
        self._numbers = itertools.count()
        self._write_drafts: Callable[[str, list[Wanted]], list[Written]] = partial(
            drafts.write_all, self._root.path
        )

    def scratch(self) -> Path:
        """The folder for downloads and drafts. Made on first use, so an unchanged pull writes nothing."""
        scratch = self._local.folder / INCOMING
        with local_file("write", scratch):
            if scratch.is_symlink():
                scratch.unlink(missing_ok=True)
            scratch.mkdir(mode=_OWNER, exist_ok=True)
        return scratch

    @cached_property
    def _drafts(self) -> str:
        scratch, name = self.scratch(), f"drafts-{secrets.token_hex(8)}"
        with local_file("write", scratch):
            for old in scratch.glob("drafts-*"):
                remove_scratch(old)
            (scratch / name).mkdir(mode=_OWNER)
        return f"{INCOMING}/{name}"

    def remove(self, found: dict[str, Stamp]) -> list[str]:
        """Removes the files and links that still have these stamps, and returns their paths."""
        self.release_folders(all_folders_of(found))
        self._state.update(arriving={path: [None, None] for path in found})
        removed = []
        for path, stamp in found.items():
            with local_file("remove", self._local.folder / path):
                if self._root.stamp(path) == stamp and self._make_ready(path.rpartition("/")[0]):
                    name, folder = self._root.at(path)
                    os.unlink(name, dir_fd=folder)
                    removed.append(path)
        self._state.update(files=dict.fromkeys(removed), arriving=dict.fromkeys(found))
        return removed

    def release_folders(self, folders: Iterable[str]) -> None:
        """Marks these as open folders, to be removed if they end up empty. Skips the session's entries."""
        self._state.update(
            open_folders={
                each: KEEP_MODE
                for each in folders
                if each not in self._state.open_folders and not self._is_entry(each)
            }
        )

    def make_folders(self, arrivals: list[Arrival]) -> dict[str, bool]:
        """Maps each to whether it was made. They get their modes and times in `close_folders`."""
        made = {}
        # One level at a time: after a kill, a push would delete a missing folder that has records in it.
        for _, group in itertools.groupby(sorted(arrivals, key=_depth), _depth):
            level = {each.path: each for each in group}
            self._state.update(
                files={path: each.known for path, each in level.items()},
                open_folders={path: each.known.mode for path, each in level.items()},
            )
            for path, each in level.items():
                self._folder_times[path] = each.mtime_ns
                with local_file("create", self._local.folder / path):
                    made[path] = self._make_ready(path)
        return made

    def expect(self, count: int) -> None:
        """Call it with the number of files to come."""
        if count >= _MANY_FILES:
            self._local.reader.start()
            self._write_drafts = self._local.reader.write_drafts

    def draft_packed(self, files: Sequence[tuple[Arrival, Packed]]) -> list[Draft]:
        folder, made = self._drafts, []
        wanted = [
            (str(next(self._numbers)), packed, each.known.mode, each.is_umasked, each.mtime_ns)
            for each, packed in files
        ]
        with local_file("write", self._local.folder / folder):
            results = self._write_drafts(folder, wanted)
        for (arrival, _), each, written in zip(files, wanted, results, strict=True):
            if written is None:
                raise CorruptDownload(
                    f"The bytes received for {arrival.path} are not those that were stored."
                )
            if isinstance(written, OSError):
                with local_file("write", self._local.folder / arrival.path):
                    raise written
            made.append(
                Draft(arrival, f"{folder}/{each[0]}", _with_mode(arrival.known, written[0]), written[1])
            )
        return made

    def draft_downloaded(self, arrival: Arrival, source: Path) -> Draft:
        name = f"{self._drafts}/{next(self._numbers)}"
        draft = self._local.folder / name
        with local_file("write", self._local.folder / arrival.path):
            # An empty file shows what the umask makes of the mode.
            descriptor, mode = _create(str(draft), arrival, None)
            os.close(descriptor)
            source.replace(draft)
            with suppress(OSError):
                draft.chmod(mode)
            _set_time(str(draft), arrival, None)
        return Draft(arrival, name, _with_mode(arrival.known, mode), may_be_database=True)

    def place_links(self, links: Iterable[Arrival], *, clock: int) -> dict[str, str | None]:
        made, refused = [], {}
        for each in links:
            name = f"{self._drafts}/{next(self._numbers)}"
            draft = self._local.folder / name
            try:
                draft.symlink_to(each.target or "")
                _set_time(str(draft), each, None)
                made.append(Draft(each, name, each.known, may_be_database=False))
            except OSError as error:
                refused[each.path] = f"a symbolic link cannot be made here: {error.strerror}"
        return refused | self.place(made, clock=clock)

    def place(self, made: Sequence[Draft], *, clock: int) -> dict[str, str | None]:
        """Puts each in place whole or not at all. Maps each path to None if it was written, or to why not."""
        outcomes: dict[str, str | None] = {}
        at_risk = [
            each.arrival.path
            for each in made
            if each.arrival.replaces
            or (each.may_be_database and journals.has_any(self._local, each.arrival.path))
        ]
        # A program may have opened a file or a database at one of these paths during the download.
        for path, reason in journals.release(self._local, at_risk).items():
            if self._force:
                self.remove(journals.beside(self._local, path))
            else:
                outcomes[path] = reason
        made = [each for each in made if each.arrival.path not in outcomes]
        # The state logs plain tuples in less than half the time.
        arriving = {arrival.path: [draft, tuple(known)] for arrival, draft, known, _ in made}
        self._state.update(arriving=arriving, open_folders=self._folders_to_create(arriving))
        records = {}
        for arrival, draft, known, _ in made:
            path = arrival.path
            try:
                stamp = self._move_in(arrival, draft, known)
            except OSError:
                with local_file("write", f"{self._root.path}/{path}"):
                    raise
            outcomes[path] = None if stamp else "another file took its place during the pull"
            if stamp:
                # If its time is in the past, any edit changes the stamp, even in this tick of the clock.
                is_reliable = stamp.modified < clock and mode_of(stamp, known) == known.mode
                records[path] = (*known[:4], list(stamp) if is_reliable else None, None)
        self._state.update(files=records, arriving=dict.fromkeys(arriving))
        return outcomes

    def remove_empty_folders(self, *, keeping: Container[str] = ()) -> list[str]:
        """Removes the empty open folders that the session lacks. Returns those that had a known record."""
        removed = []
        for path in sorted(self._state.open_folders, reverse=True):
            if path not in keeping and not self._is_entry(path):
                with suppress(OSError):
                    if self._root.stamp(path) and self._make_ready(path.rpartition("/")[0]):
                        name, folder = self._root.at(path)
                        os.rmdir(name, dir_fd=folder)
                        self._ready.discard(path)
                        removed.append(path)
        were_entries = [path for path in removed if self._known_folder(path)]
        self._state.update(files=dict.fromkeys(were_entries), open_folders=dict.fromkeys(removed))
        return were_entries

    def close_folders(self) -> None:
        """Gives each open folder its final mode and time, and forgets that it was open."""
        records: dict[str, Known | None] = {}
        for path, mode in sorted(self._state.open_folders.items(), reverse=True):
            known, stamp = self._known_folder(path), self._root.stamp(path)
            if not (stamp and stamp.is_folder):
                records |= {path: None} if known else {}
            elif mode != KEEP_MODE and IS_POSIX:
                with suppress(OSError):
                    if path in self._folder_times:
                        os.utime(self._root.folder(path), ns=(self._folder_times[path],) * 2)
                    self._set_mode(path, stamp, mode)
                # Some file systems have no modes. Record the actual one, or it would look like an edit.
                if mode_of(stamp, None) != mode:
                    stamp = self._root.stamp(path)
                if stamp and (now := mode_of(stamp, known)) != mode:
                    records[path] = (known or Known("folder", "", now, 0))._replace(mode=now)
        self._state.update(files=records, open_folders=dict.fromkeys(self._state.open_folders))

    def _known_folder(self, path: str) -> Known | None:
        known = self._state.files.get(path)
        return known if known and known.type == "folder" else None

    def _is_entry(self, path: str) -> bool:
        """Whether the session stores this folder as an entry of its own, with a version."""
        return bool((known := self._known_folder(path)) and known.base)

    def _mode_for_new(self, folder: str) -> int:
        return known.mode if (known := self._known_folder(folder)) else FOLDER_MODE

    def _folders_to_create(self, paths: Iterable[str]) -> dict[str, int]:
        """Recording them together spares `_make_ready` a write to the state for each."""
        missing: dict[str, int] = {}
        for each in sorted(all_folders_of(paths) - self._ready):
            with suppress(OSError):
                if each.rpartition("/")[0] in missing or not self._root.stamp(each):
                    missing[each] = self._mode_for_new(each)
        return missing

    def _make_ready(self, folder: str) -> bool:
        """Makes the folder exist and be writable. False if a file or a link is in the way."""
        if folder in self._ready:
            return True
        if not self._make_ready(folder.rpartition("/")[0]):
            return False
        if (stamp := self._root.stamp(folder)) is None:
            mode = self._mode_for_new(folder)
            self._state.update(open_folders={folder: mode})
            name, parent = self._root.at(folder)
            with suppress(FileExistsError):
                os.mkdir(name, mode | _OWNER, dir_fd=parent)
        elif not stamp.is_folder:
            return False
        elif IS_POSIX and stamp.mode & _OWNER != _OWNER:
            if self._state.open_folders.get(folder, KEEP_MODE) == KEEP_MODE:
                self._state.update(open_folders={folder: mode_of(stamp, None)})
            self._set_mode(folder, stamp, mode_of(stamp, None) | _OWNER)
        self._ready.add(folder)
        return True

    def _set_mode(self, folder: str, stamp: Stamp, mode: int) -> None:
        if mode_of(stamp, None) != mode:
            os.chmod(self._root.folder(folder), stamp.mode & 0o7000 | mode)

    def _move_in(self, arrival: Arrival, draft: str, known: Known) -> Stamp | None:
        path, source = arrival.path, f"{self._root.path}/{draft}"
        # The path may have been edited during the download, or the file system may ignore letter case.
        if not self._make_ready(path.rpartition("/")[0]) or self._root.stamp(path) != arrival.replaces:
            return None
        try:
            name, folder = self._root.at(path)
            os.replace(source, name, dst_dir_fd=folder)
            return Stamp.of(os.lstat(name, dir_fd=folder))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
                return None
            if error.errno != errno.EXDEV:
                raise
            if not self._move_across(arrival, source, known):
                return None
        return self._root.stamp(path)

    def _move_across(self, arrival: Arrival, source: str, known: Known) -> bool:
        """A rename cannot cross into a mounted folder, so the draft is first copied next to its path."""
        parent, slash, _ = arrival.path.rpartition("/")
        beside, folder = self._root.at(parent + slash + DRAFT_NAME)
        with suppress(FileNotFoundError):
            os.unlink(beside, dir_fd=folder)
        if arrival.target is not None:
            os.symlink(arrival.target, beside, dir_fd=folder)
        else:
            with open(_create(beside, arrival, folder)[0], "wb") as file, open(source, "rb") as draft:
                shutil.copyfileobj(draft, file)
        _set_time(beside, arrival, folder)
        if self._root.stamp(arrival.path) != arrival.replaces:
            os.unlink(beside, dir_fd=folder)
            return False
        self._state.update(arriving={arrival.path: [f"{parent or '.'}/{DRAFT_NAME}", known]})
        os.replace(beside, self._root.at(arrival.path)[0], src_dir_fd=folder, dst_dir_fd=folder)
        self._state.update(files={arrival.path: known}, arriving={arrival.path: None})
        os.unlink(source)
        return True


def _depth(arrival: Arrival) -> int:
    return arrival.path.count("/")


def _with_mode(known: Known, mode: int) -> Known:
    return known if mode == known.mode else known._replace(mode=mode)


def _create(name: str, arrival: Arrival, folder: int | None) -> tuple[int, int]:
    return drafts.create(name, arrival.known.mode, folder, is_umasked=arrival.is_umasked)


def _set_time(name: str, arrival: Arrival, folder: int | None) -> None:
    if IS_POSIX or arrival.target is None:
        os.utime(name, ns=(arrival.mtime_ns,) * 2, dir_fd=folder, follow_symlinks=not IS_POSIX)
