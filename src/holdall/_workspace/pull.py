"""Deciding what a pull writes, removes and skips.

Unless forced, it replaces or removes a file only if that still matches its known record, so local edits stay.
"Here" is the local folder, and "offered" is what the session has.
"""

import os
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path

from holdall._blocks import OldFile
from holdall._disk.drafts import Packed, unpacked
from holdall._disk.stamps import Stamp
from holdall._workspace import journals, mounts
from holdall._workspace.local import Local
from holdall._workspace.offers import Offers, is_as_offered, left_to_remember
from holdall._workspace.placing import Arrival, Draft, Placer
from holdall._workspace.reports import Pulled, Skipped, unreadable
from holdall._workspace.rules import IGNORE_FILE, Rules, lets_secrets_through
from holdall._workspace.scan import hash_of_target, stored_target
from holdall._workspace.state import Known, mode_of, reliable
from holdall._workspace.times import never_older
from holdall_service.protocol.names import NOT_ON_WINDOWS
from holdall_service.protocol.paths import (
    FOLDER_MODE,
    all_folders_of,
    folders_of,
    is_within,
    unsafe_because,
    unsafe_link_because,
)
from holdall_service.protocol.workspaces import WorkspaceFile

_DELETED, _EDITED = "deleted here, and not yet pushed", "edited here, and not yet pushed"
_DIFFERS = "differs here and in the session"


class Pull:
    """One pull: call `begin`, `prepare`, `draft` and `place` as downloads arrive, and `end`. All block.

    `rules` come from the caller's options alone, never from an ignore file, which a pull could bring.
    """

    def __init__(self, local: Local, rules: Rules, *, force: bool) -> None:
        self.placer = Placer(local, force=force)
        self._local = local
        self._root = local.root
        self._state = local.state
        self._rules = rules
        self._force = force
        self._clock = 0
        self._report = Pulled()
        self._skipped = dict(mounts.missing(local, force=force))
        self._unmounted = set(self._skipped)
        self._awaited: dict[str, Arrival] = {}

    def begin(self, offers: Offers) -> list[WorkspaceFile]:
        """Removes what has gone, and returns the files to fetch for `place`.

        It can be repeated with the whole listing, and must be if it raises `WholeListingNeeded`.
        """
        for path in self._awaited.keys() - offers.arrivals.keys():
            self._skipped[path] = "removed from the session during the pull"
        self._remove(offers)
        wanted = self._wanted(offers.arrivals.values())
        offers.check_writable(wanted)
        self._awaited = {each.path: each for each in wanted}
        files = [file for file in offers.files if file.path in self._awaited]
        self.placer.expect(len(files))
        return files

    def old_file(self, path: str) -> OldFile | None:
        """The file that an awaited one is to replace, which may have some of its blocks."""
        stamp = self._awaited[path].replaces
        return OldFile(self._local.reader, path) if stamp and stamp.is_file else None

    def prepare(self, differing: Set[str]) -> None:
        """Chooses the times, and makes the folders and links. `differing` is from `Local.differing`."""
        if not self._awaited:
            return
        wanted = never_older(self._local, self._rules, list(self._awaited.values()), differing)
        self._awaited = {each.path: each for each in wanted}
        self._clock = self._local.clock()
        made = self.placer.make_folders([each for each in wanted if each.known.type == "folder"])
        self._record_outcomes({path: None if is_made else _DIFFERS for path, is_made in made.items()})
        links = [each for each in self._awaited.values() if each.target]
        self._record_outcomes(self.placer.place_links(links, clock=self._clock))

    def draft(self, files: Iterable[tuple[str, Packed | Path]]) -> list[Draft]:
        """Takes paths, each with its bytes as stored or a verified scratch file. Runs beside `place`."""
        packed, made = [], []
        for path, source in files:
            if self._would_expose_secrets(path, source):
                continue
            if isinstance(source, tuple):
                packed.append((self._awaited[path], source))
            else:
                made.append(self.placer.draft_downloaded(self._awaited[path], source))
        return made + self.placer.draft_packed(packed)

    def place(self, made: list[Draft]) -> None:
        self._record_outcomes(self.placer.place(made, clock=self._clock))

    def end(self) -> None:
        filled = all_folders_of(self._report.written)
        self._report.links_and_folders += self.placer.remove_empty_folders(keeping=filled)
        self.placer.close_folders()

    def report(self) -> Pulled:
        return Pulled(
            written=sorted(self._report.written),
            removed=sorted(self._report.removed),
            links_and_folders=sorted(set(self._report.links_and_folders)),
            skipped=sorted(Skipped(*each) for each in self._skipped.items()),
        )

    def remember(self, offers: Offers, note: object) -> None:
        """After `end`, if nothing failed: lets the next pull ask only for what changes from here on."""
        in_git = {path for path, each in offers.arrivals.items() if self._unwanted_git_folder(each)}
        rows = left_to_remember(offers, self._state, always=in_git)
        self._state.update(offered=rows, notes={"pulled": note})

    def _record_outcomes(self, outcomes: dict[str, str | None]) -> None:
        for path, reason in outcomes.items():
            arrival = self._awaited.pop(path)
            if reason:
                self._skipped[path] = reason
            elif arrival.known.content[0] == "file":
                self._report.written.append(path)
            else:
                self._report.links_and_folders.append(path)

    def _remove(self, offers: Offers) -> None:
        files, offered = self._state.files, offers.arrivals
        retyped = (
            path
            for path, each in offered.items()
            if path in files and (files[path].type == "folder") != (each.known.type == "folder")
        )
        gone = sorted(
            path
            for path in (*offers.absent, *retyped)
            if path in files and not is_within(path, self._unmounted)
        )
        safe = [path for path in gone if not unsafe_because(path)]
        folders = {
            path: files[path]._replace(base=0, kept_as=None) for path in safe if files[path].type == "folder"
        }
        plain = self._now_plain(folders.keys(), offers)
        folders |= {path: folders[path]._replace(mode=FOLDER_MODE) for path in plain}
        self._state.update(files=folders, open_folders=dict.fromkeys(plain, FOLDER_MODE))
        self.placer.release_folders({*folders, *all_folders_of(folders)})
        found = self._removable_stamps(path for path in safe if path not in folders)
        found = {path: stamp for path, stamp in found.items() if not stamp.is_folder}
        contents, to_remove = self._current_records(found), {}
        for path, here in contents.items():
            # A record with no hash was sent but perhaps never stored, so this may be the only copy.
            if here.content == files[path].content or (self._force and files[path].sha256):
                to_remove[path] = found[path]
        busy = {path for path in gone if path in self._skipped}
        removed = self.placer.remove(to_remove)
        for path in removed:
            (self._report.removed if to_remove[path].is_file else self._report.links_and_folders).append(path)
        self._skipped |= dict.fromkeys(
            contents.keys() - set(removed), "edited here, and removed from the session"
        )
        self._state.update(
            files={path: None for path in gone if path in files and path not in folders and path not in busy}
        )
        if self._state.open_folders:
            self._report.links_and_folders += self.placer.remove_empty_folders(
                keeping=self._filled_there(offers)
                | {path for path, each in offered.items() if each.known.type == "folder"}
            )

    def _filled_there(self, offers: Offers) -> Set[str]:
        """The folders that hold something in the session. A known path that is not looked at is there too."""
        return all_folders_of(offers.arrivals.keys() | (self._state.files.keys() - offers.absent))

    def _now_plain(self, without_entry: Set[str], offers: Offers) -> Set[str]:
        """Those that the session now has with the default mode, unless their mode was edited here."""
        files = self._state.files
        unedited = {
            path
            for path in without_entry
            if (known := files[path]).mode != FOLDER_MODE
            and (known.base or known.kept_as)
            and (stamp := self._root.stamp(path))
            and stamp.is_folder
            and mode_of(stamp, known) == known.mode
        }
        return unedited and unedited & self._filled_there(offers)

    def _wanted(self, offered: Iterable[Arrival]) -> list[Arrival]:
        """The arrivals to write: those that differ from the disk, where no local change is in the way."""
        files, records = self._state.files, {}
        wanted, unsure, found = [], [], {}
        missing_folders: set[str] = set()
        for each in offered:
            path, known, folder = each.path, files.get(each.path), each.path.rpartition("/")[0]
            if is_within(path, self._unmounted):
                continue
            if git := self._unwanted_git_folder(each):
                self._skipped[git] = "Git's own data: include .git to pull it"
                continue
            is_same_there = known is not None and _is_same_there(known, each)
            if known and is_same_there and (known.base, known.kept_as) != (each.known.base, None):
                records[path] = known._replace(type=each.known.type, base=each.known.base, kept_as=None)
            try:
                if reason := self._reason_to_refuse(each) or self._clear_the_way(folder, missing_folders):
                    self._skipped[path] = reason
                elif folder in missing_folders or (stamp := self._root.stamp(path)) is None:
                    if is_same_there and not (
                        self._force or each.known.type == "upload" or path in self._state.open_folders
                    ):
                        self._skipped[path] = _DELETED
                    else:
                        wanted.append(each)
                elif stamp.is_folder or each.known.type == "folder":
                    wanted += self._wanted_with_folder(each, stamp, is_same_there=is_same_there)
                elif self._force or not (known and is_same_there and known.stamp == list(stamp)):
                    unsure.append((each, is_same_there))
                    found[path] = stamp
            except OSError as error:
                self._skipped[path] = unreadable(error)
        self._state.update(files=records)
        wanted += self._replaceable(unsure, found)
        return [each for each in wanted if not journals.still_needed(each.path, self._skipped)]

    def _wanted_with_folder(self, offered: Arrival, found: Stamp, *, is_same_there: bool) -> list[Arrival]:
        """For a path that is a folder on either side. Returns the arrival if it should be written."""
        path, known = offered.path, self._state.files.get(offered.path)
        if offered.known.type != "folder":
            if self._force:
                self._state.update(files={path: None})
                self.placer.release_folders([path])
                self.placer.remove_empty_folders()
            if not self._root.stamp(path):
                return [offered]
            self._skipped[path] = "a folder has that name here"
        elif not found.is_folder:
            if self._force and found.is_link and self.placer.remove({path: found}):
                return [offered]
            self._skipped[path] = "a file or a link has that name here"
        elif path in self._state.open_folders or not (known and known.type == "folder"):
            return [offered]
        elif mode_of(found, known) == known.mode:
            return [] if is_same_there else [offered]
        elif self._force or mode_of(found, known) == offered.known.mode:
            return [offered]
        else:
            self._skipped[path] = _EDITED if is_same_there else _DIFFERS
        return []

    def _replaceable(self, unsure: list[tuple[Arrival, bool]], found: dict[str, Stamp]) -> list[Arrival]:
        """Compares the content of paths that exist here. Returns the arrivals that may overwrite them."""
        files, records, wanted = self._state.files, {}, []
        changed_there = [each.path for each, is_same_there in unsure if self._force or not is_same_there]
        busy = journals.release(self._local, changed_there)
        found |= {path: stamp for path in changed_there if (stamp := self._root.stamp(path))}
        examined = self._current_records(found)
        for offered, is_same_there in unsure:
            path, known = offered.path, files.get(offered.path)
            if path not in examined:
                continue
            here = examined[path].content
            is_unedited = known is not None and here == known.content
            # If the session's is unchanged, compare with the known record: the session may store no mode, and
            # a local change of mode still counts as an edit.
            if is_unedited if is_same_there else is_as_offered(here, offered):
                records[path] = offered.known._replace(mode=here[2], stamp=examined[path].stamp)
            elif not (
                self._force or is_unedited or (known is None and here[:2] == offered.known.content[:2])
            ):
                self._skipped[path] = _EDITED if is_same_there else _DIFFERS
            elif path in busy and not self._force:
                self._skipped[path] = busy[path]
            else:
                wanted.append(offered._replace(replaces=found[path]))
        self._state.update(files=records)
        return wanted

    def _removable_stamps(self, paths: Iterable[str]) -> dict[str, Stamp]:
        """The stamps of the paths that exist and are safe to remove. Unless forced, one in use is skipped."""
        found = {path: stamp for path in paths if (stamp := self._root.stamp(path))}
        busy = journals.release(self._local, found)
        if not self._force:
            self._skipped |= busy
        return {
            path: stamp for path in found if path not in self._skipped and (stamp := self._root.stamp(path))
        }

    def _current_records(self, found: dict[str, Stamp]) -> dict[str, Known]:
        """A record of what is at each of these paths now. A file that cannot be read is skipped."""
        files, now, sizes = self._state.files, {}, {}
        for path, stamp in found.items():
            if (known := files.get(path)) and known.stamp == list(stamp):
                now[path] = known
            elif stamp.is_file:
                sizes[path] = stamp.size
            else:
                # An empty hash matches nothing stored. It stands for a special file or an unusable link.
                now[path] = Known("link", "", 0, 0)
                with suppress(OSError, ValueError):
                    now[path] = Known("link", hash_of_target(stored_target(self._root, path)), 0, 0)
        if not sizes:
            return now
        clock = self._local.clock()
        for path, captured in self._local.reader.captured(sizes, clock=clock):
            if isinstance(captured, OSError):
                self._skipped[path] = unreadable(captured)
                continue
            mode = mode_of(captured.stamp, files.get(path))
            now[path] = Known("file", captured.sha256, mode, 0, reliable(found[path], clock, captured))
        return now

    def _clear_the_way(self, folder: str, missing: set[str]) -> str | None:
        """Why the folder cannot be made, or None. With `force`, a link in the way is removed.

        A folder that does not exist is added to `missing`, so that it is looked up once for all its paths.
        """
        try:
            if folder not in missing:
                self._root.folder(folder)
        except FileNotFoundError:
            missing.add(folder)
        except NotADirectoryError:
            for each in folders_of(f"{folder}/"):
                if stamp := self._root.stamp(each):
                    is_cleared = self._force and stamp.is_link and self.placer.remove({each: stamp})
                    return None if is_cleared else f"{each} is not a folder here"
        return None

    def _would_expose_secrets(self, path: str, source: Packed | Path) -> bool:
        if path.lower() != IGNORE_FILE or self._rules.asks_for(path, is_folder=False, despite=""):
            return False
        # Wrong bytes are refused when they are drafted.
        data = source.read_bytes() if isinstance(source, Path) else unpacked(source) or b""
        if exposes := lets_secrets_through(data):
            self._record_outcomes(
                {path: "it would make this folder publish secrets or .git: include it to allow that"}
            )
        return exposes

    def _reason_to_refuse(self, offered: Arrival) -> str | None:
        path = offered.path
        if reason := unsafe_because(path):
            return reason
        if offered.target is not None and (reason := unsafe_link_because(path, offered.target)):
            return f"a symbolic link, and {reason}"
        if offered.known.type == "link" and path.lower() == IGNORE_FILE:
            return "a symbolic link in this place would stop every push"
        if os.name == "nt" and any(map(NOT_ON_WINDOWS.search, path.split("/"))):
            return "Windows does not allow this name"
        return None

    def _unwanted_git_folder(self, offered: Arrival) -> str | None:
        """The `.git` that holds this path, unless it was included. Its hooks and settings can run code."""
        path, kind = offered.path, offered.known.type
        if ".git" in path.lower() and kind != "upload":
            for each in [path, *folders_of(path)]:
                is_git = each.rpartition("/")[2].lower() == ".git"
                if is_git and not self._rules.asks_for(each, is_folder=each != path or kind == "folder"):
                    return each
        return None


def _is_same_there(known: Known, offered: Arrival) -> bool:
    """Whether the session still has what this folder last pushed or pulled."""
    is_same_version = known.is_in_session and known.base == offered.known.base
    return is_same_version or is_as_offered(known.content, offered)
