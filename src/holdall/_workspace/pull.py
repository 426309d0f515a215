"""Bringing a folder up to date. A file is replaced or removed only if it is as this folder last knew it."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from holdall._errors import local_file
from holdall._workspace import disk
from holdall._workspace.disk import Stamp
from holdall._workspace.reports import Pulled, Skipped
from holdall._workspace.rules import IGNORE_FILE, Rules, lets_secrets_through
from holdall._workspace.state import Known, State
from holdall_service.protocol.names import NOT_ON_WINDOWS
from holdall_service.protocol.paths import STATE_FOLDER, folders_of, in_uploads_folder, unsafe_because
from holdall_service.protocol.workspaces import WorkspaceFile

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
# A pulled file is dated this far back, so that an edit in the same clock tick still changes its stamp.
_BACKDATE_NANOSECONDS = 2 * 10**9
_RECORDS_PER_WRITE = 1000


class Pull:
    """Every method blocks. `rules` are the caller's own, never those of a file that a pull could bring."""

    def __init__(self, root: Path, state: State, rules: Rules, *, force: bool) -> None:
        self.report = Pulled()
        self.scratch = root / STATE_FOLDER / "incoming"
        self._root = root
        self._state = state
        self._rules = rules
        self._force = force
        self._real_folders = {""}
        self._replaceable: dict[str, Stamp | None] = {}
        self._learned: dict[str, Known | None] = {}
        with local_file("write", self.scratch):
            if self.scratch.is_symlink():
                self.scratch.unlink()
            self.scratch.mkdir(exist_ok=True)
            self._clock = disk.file_system_clock(root)

    def remove_all_but(self, files: Iterable[WorkspaceFile]) -> None:
        for path in sorted(self._state.files.keys() - {file.path for file in files}):
            with local_file("remove", self._root / path):
                found = None if unsafe_because(path) or self._blocker(path) else self._look(path)
                # One with no hash was sent and perhaps never arrived, so this may be its only copy.
                if found and stat.S_ISREG(found.mode) and self._state.files[path].sha256:
                    if self._force or self._state.files[path].is_same(*self._content(path, found)):
                        self._remove(path)
                    else:
                        self._skip(path, "edited here, and removed from the session")
            self._learned[path] = None

    def wanted(self, files: Iterable[WorkspaceFile]) -> list[WorkspaceFile]:
        """Those that differ here, and that nothing of this folder's own stands in the way of."""
        wanted = []
        for file in files:
            try:
                reason = self._unwelcome(file.path) or self._clear_the_way(file)
            except OSError as error:
                reason = disk.unreadable(error)
            if reason:
                self._skip(file.path, reason)
            elif file.path in self._replaceable:
                wanted.append(file)
        return wanted

    def place(self, file: WorkspaceFile, source: bytes | Path) -> None:
        """The file appears whole or not at all."""
        if self._would_expose_secrets(file, source):
            self._skip(file.path, "it would make this folder publish .env or .git: include it to allow that")
            return
        target = f"{self._root}/{file.path}"
        mode = 0o444 if in_uploads_folder(file.path) else 0o777 if file.executable else 0o666
        with local_file("write", target):
            draft = _staged(source, mode, f"{self.scratch}/file")
            # The folder may have been edited during the download, or may not tell letter case apart.
            if not self._make_folders(file.path) or self._look(file.path) != self._replaceable[file.path]:
                Path(draft).unlink()
                self._skip(file.path, "another file took its place during the pull")
                return
            os.replace(draft, target)  # noqa: PTH105 (pathlib would double the time for small files)
            self._learned[file.path] = Known(file.sha256, file.executable, list(Stamp.of(os.lstat(target))))
        self.report.written.append(file.path)
        if len(self._learned) >= _RECORDS_PER_WRITE:
            self.save()

    def save(self) -> None:
        learned, self._learned = self._learned, {}
        self._state.update(learned)

    def _would_expose_secrets(self, file: WorkspaceFile, source: bytes | Path) -> bool:
        if file.path.lower() != IGNORE_FILE or self._rules.asks_for(file.path, is_folder=False, despite=""):
            return False
        return lets_secrets_through(source if isinstance(source, bytes) else source.read_bytes())

    def _unwelcome(self, path: str) -> str | None:
        if reason := unsafe_because(path):
            return reason
        if os.name == "nt" and any(map(NOT_ON_WINDOWS.search, path.split("/"))):
            return "Windows does not allow this name"
        # Hooks and settings in there would run code at the next `git` command.
        if ".git" in path.lower() and not in_uploads_folder(path):
            for each in [path, *folders_of(path)]:
                is_git = each.rpartition("/")[2].lower() == ".git"
                if is_git and not self._rules.asks_for(each, is_folder=each != path):
                    return "Git's own data"
        return None

    def _clear_the_way(self, file: WorkspaceFile) -> str | None:
        """Marks the path as replaceable, or says why it is not. Neither if it is already right."""
        path, known = file.path, self._state.files.get(file.path)
        if blocker := self._blocker(path):
            if not (self._force and (self._root / blocker).is_symlink()):
                return f"{blocker} is not a folder here"
            (self._root / blocker).unlink()
        found = self._look(path)
        unchanged_there = (
            known is not None and known.sha256 == file.sha256 and known.executable == file.executable
        )
        if found is None:
            if unchanged_there and not (self._force or in_uploads_folder(path)):
                return "deleted here, and not yet pushed"
        elif stat.S_ISDIR(found.mode):
            if not _remove_if_hollow(self._root / path):
                return "a folder with files has that name here"
            self._real_folders = {""}
            found = None
        elif not stat.S_ISREG(found.mode):
            if not self._force:
                return "a link or a special file has that name here"
        elif (here := self._content(path, found)) == (file.sha256, file.executable):
            now = Known(*here, list(found) if found.settled_by(self._clock) else None)
            if not (known and known.vouches_for(found) and unchanged_there):
                self._learned[path] = now
            return None
        elif not (self._force or (known and known.is_same(*here))):
            return "edited here, and not yet pushed" if unchanged_there else "differs here and in the session"
        self._replaceable[path] = found
        return None

    def _content(self, path: str, found: Stamp) -> tuple[str, bool]:
        known = self._state.files.get(path)
        if known and known.sha256 and known.vouches_for(found):
            return known.sha256, known.executable
        file, stamp = disk.open_regular(self._root / path)
        with file:
            sha256 = disk.sha256_of(file)
        return sha256, stamp.executable if disk.HAS_EXECUTABLE_BIT else bool(known and known.executable)

    def _look(self, path: str) -> Stamp | None:
        try:
            return Stamp.of(os.lstat(f"{self._root}/{path}"))
        except FileNotFoundError:
            return None

    def _blocker(self, path: str) -> str | None:
        """The link or file that stands where one of the path's folders should."""
        if path.rpartition("/")[0] not in self._real_folders:
            for folder in reversed(folders_of(path)):
                if folder not in self._real_folders:
                    if (found := self._look(folder)) is None:
                        break
                    if not stat.S_ISDIR(found.mode):
                        return folder
                    self._real_folders.add(folder)
        return None

    def _make_folders(self, path: str) -> bool:
        if self._blocker(path):
            return False
        if (folder := path.rpartition("/")[0]) not in self._real_folders:
            (self._root / folder).mkdir(parents=True, exist_ok=True)
        return True

    def _remove(self, path: str) -> None:
        (self._root / path).unlink()
        self.report.removed.append(path)
        with suppress(OSError):
            for folder in folders_of(path):
                (self._root / folder).rmdir()
                self._real_folders.discard(folder)

    def _skip(self, path: str, reason: str) -> None:
        self.report.skipped.append(Skipped(path, reason))


def _staged(source: bytes | Path, mode: int, draft: str) -> str:
    """A scratch file with the bytes, and the mode less the umask."""
    try:
        descriptor = os.open(draft, _NEW_FILE, mode)
    except FileExistsError:
        Path(draft).unlink()
        descriptor = os.open(draft, _NEW_FILE, mode)
    try:
        if isinstance(source, Path):
            source.chmod(stat.S_IMODE(os.fstat(descriptor).st_mode))
        else:
            # A buffered file would cost four more system calls.
            while source:
                source = source[os.write(descriptor, source) :]
    finally:
        os.close(descriptor)
    if isinstance(source, Path):
        source.replace(draft)
    earlier = time.time_ns() - _BACKDATE_NANOSECONDS
    os.utime(draft, ns=(earlier, earlier))
    return draft


def _remove_if_hollow(folder: Path) -> bool:
    """Removes a folder that holds nothing but empty folders."""
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(inner).rmdir()
    return not folder.exists()
