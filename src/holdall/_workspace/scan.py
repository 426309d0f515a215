"""Listing a folder's paths with their stamps. No symbolic link is followed, and no listed file is opened."""

import errno
import hashlib
import os
from collections.abc import Container
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from holdall._disk.root import Root
from holdall._disk.stamps import Stamp
from holdall._workspace.journals import with_journals
from holdall._workspace.reports import Skipped, unreadable
from holdall._workspace.rules import VIRTUAL_ENVIRONMENT, Rules
from holdall_service.protocol.paths import STATE_FOLDER, unsafe_link_because
from holdall_service.protocol.skip_list import skip_list

# The name of a pull's draft inside a mounted folder, where it has to be written next to its final path.
DRAFT_NAME = ".holdall-draft"


class Scan(NamedTuple):
    entries: dict[str, Stamp]
    """Files, links and folders. A folder's size is 0 if empty, else 1. Only an empty one has a time."""
    targets: dict[str, str]
    """Where each symbolic link points."""
    skipped: list[Skipped]
    clock: int
    """The file system's time just before the scan."""


def scan(root: Root, rules: Rules, clock: int, *, without: Container[str] = ()) -> Scan:
    """The paths in `without` are left out, which saves their `stat`."""
    found = Scan({}, {}, [], clock)
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            folders += _list(root, rules, folder, found, without)
        except OSError as error:
            if not folder:
                raise
            found.entries.pop(folder, None)
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                found.skipped.append(Skipped(folder, unreadable(error)))
    return found


def stored_target(root: Root, path: str) -> str:
    """A link's target in a form that works in any copy of the folder, or a `ValueError` with why not."""
    target = root.link_target(path)
    link, real_root = Path(root.path, path), Path(os.path.realpath(root.path))
    reached = Path(os.path.realpath(link))
    if not reached.is_relative_to(real_root):
        raise ValueError("it leads outside the workspace")
    if unsafe_link_because(path, target):
        # Rewrite a target that is absolute, or goes down and up again. Its last name stays, even if a link.
        named = link.parent / target
        named = reached if named.name == ".." else Path(os.path.realpath(named.parent), named.name)
        target = Path(os.path.relpath(named, (real_root / path).parent)).as_posix()
        if reason := unsafe_link_because(path, target):
            raise ValueError(reason)
    return target


def hash_of_target(target: str) -> str:
    return hashlib.sha256(target.encode()).hexdigest()


def _list(root: Root, rules: Rules, folder: str, found: Scan, without: Container[str]) -> list[str]:
    """Returns the subfolders to list."""
    with os.scandir(root.folder(folder)) as listing:
        names = {entry.name: entry for entry in listing}
    if not folder:
        names.pop(STATE_FOLDER, None)
    elif not names.keys().isdisjoint(skip_list()["environment_markers"]) and not rules.asks_for(
        folder, is_folder=True, despite=VIRTUAL_ENVIRONMENT
    ):
        del found.entries[folder]
        found.skipped.append(Skipped(folder, VIRTUAL_ENVIRONMENT))
        return []
    else:
        stamp = found.entries[folder]
        found.entries[folder] = Stamp(int(bool(names)), stamp.mode, 0, 0 if names else stamp.modified, 0)
    names.pop(DRAFT_NAME, None)
    prefix, stamps, subfolders = folder and f"{folder}/", {}, []
    # Stat them all first: that uses the folder's descriptor, which may be closed once the rules read a file.
    for name, entry in names.items():
        if prefix + name in without:
            continue
        try:
            stamps[name] = Stamp.of(entry.stat(follow_symlinks=False))
        except FileNotFoundError:
            continue
        except OSError as error:
            found.skipped.append(Skipped(prefix + name, unreadable(error)))
    entries = found.entries
    for name, stamp in with_journals(stamps).items():
        path, is_folder = prefix + name, S_ISDIR(stamp.mode)
        reason = rules.reason_to_skip(path, name, is_folder)
        if not (reason or is_folder or S_ISREG(stamp.mode)):
            reason = _note_link(root, path, found) if stamp.is_link else "not a regular file"
        if reason:
            found.skipped.append(Skipped(path, reason))
            continue
        entries[path] = stamp
        if is_folder:
            subfolders.append(path)
    return subfolders


def _note_link(root: Root, path: str, found: Scan) -> str | None:
    try:
        found.targets[path] = stored_target(root, path)
    except ValueError as error:
        return f"a symbolic link, and {error}"
    except OSError as error:
        return unreadable(error)
    return None
