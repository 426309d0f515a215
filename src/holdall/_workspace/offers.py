"""Choosing the paths that a pull looks at, and what the session offers for each.

After a pull, the state can tell the session's listing at that pull's cursor: a path's known record stands for
its row, unless `State.offered` has the path. The next pull asks only for what has changed since. It passes
over each path that is as its known record says, both on disk and in the session.
"""

import time
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from holdall._disk.databases import SIDE_FILES
from holdall._workspace.placing import Arrival
from holdall._workspace.scan import hash_of_target
from holdall._workspace.state import ABSENT, UNKNOWN, Known, State
from holdall_service.protocol.paths import FOLDER_MODE, all_folders_of
from holdall_service.protocol.workspaces import Snapshot, WorkspaceEntry, WorkspaceFile

# An upload is dated this far back, so that an edit in the same clock tick still changes its stamp.
_BACKDATE_NANOSECONDS = 2 * 10**9


class WholeListingNeeded(Exception):
    """The changes since the last pull do not tell all that this one needs."""


@dataclass(frozen=True)
class Offers:
    arrivals: dict[str, Arrival]
    """The paths to look at that the session has."""
    files: Sequence[WorkspaceFile]
    """Those whose bytes can be fetched."""
    absent: Set[str] = frozenset()
    """The paths to look at that the session lacks."""
    from_records: Set[str] = frozenset()
    """The arrivals that were made from known records. They have no time and no target."""

    def check_writable(self, wanted: Iterable[Arrival]) -> None:
        located = {file.path for file in self.files}
        for each in wanted:
            if each.path in self.from_records or (
                each.known.content[0] == "file" and each.path not in located
            ):
                raise WholeListingNeeded


def offers_in(snapshot: Snapshot, state: State, differing: Set[str]) -> Offers:
    """`differing` has the known paths that may not be on disk as their records say."""
    arrivals = arrivals_of(snapshot.files, snapshot.entries)
    if snapshot.since is None:
        return Offers(arrivals, snapshot.files, {*state.files, *state.offered} - arrivals.keys())
    absent = set(snapshot.removed) - arrivals.keys()
    for path in state.offered.keys() - arrivals.keys() - absent:
        if (row := state.offered[path]) == UNKNOWN:
            raise WholeListingNeeded
        if row == ABSENT:
            absent.add(path)
        else:
            arrivals[path] = Arrival(path, Known(*row[0]), *row[1:])
    paths = {*arrivals, *absent, *differing, *state.open_folders}
    # Work on a path may open its folders, and fold in its journals if it is a database.
    paths |= all_folders_of(paths) | {path + each for path in paths for each in SIDE_FILES}
    from_records = (paths & state.files.keys()) - arrivals.keys() - absent
    arrivals |= {path: Arrival(path, state.files[path]._replace(stamp=None), 0) for path in from_records}
    return Offers(arrivals, snapshot.files, absent, from_records)


def left_to_remember(offers: Offers, state: State, *, always: Set[str]) -> dict[str, Any]:
    """The changes to `State.offered` that make it true of these offers, once they have been pulled.

    The paths in `always` are to be looked at by every pull, even if they are as their records say.
    """
    lacking = offers.absent | {path for path, row in state.offered.items() if row == ABSENT}
    rows: dict[str, Any] = {path: ABSENT if path in state.files else None for path in lacking}
    for path, each in offers.arrivals.items():
        if path in offers.from_records:
            continue
        if path in always or not _stands_for(state.files.get(path), each):
            # A file is written only from a new listing, which has its time. An upload's is made up each time.
            time_ns = 0 if each.known.content[0] == "file" else each.mtime_ns
            rows[path] = [list(each.known), time_ns, each.target, each.is_umasked]
        elif path in state.offered:
            rows[path] = None
    return rows


def arrivals_of(files: Sequence[WorkspaceFile], entries: Sequence[WorkspaceEntry]) -> dict[str, Arrival]:
    """A file with no entry is an upload, or a version that a message cites."""
    by_path, earlier = {file.path: file for file in files}, time.time_ns() - _BACKDATE_NANOSECONDS
    arrivals = {}
    for path, kind, version, mode, mtime_ns, target in entries:
        if kind == "file":
            file = by_path.pop(path)
            given = (0o777 if file.executable else 0o666) if mode is None else mode & 0o777
            arrivals[path] = Arrival(
                path, Known(kind, file.sha256, given, version), mtime_ns, None, mode is None
            )
        elif kind == "link":
            arrivals[path] = Arrival(
                path, Known(kind, hash_of_target(target or ""), 0, version), mtime_ns, target or ""
            )
        else:
            arrivals[path] = Arrival(
                path, Known(kind, "", FOLDER_MODE if mode is None else mode & 0o777, version), mtime_ns
            )
    for path, file in by_path.items():
        arrivals[path] = Arrival(path, Known("upload", file.sha256, 0o444, 0), earlier, None, True)
    return arrivals


def is_as_offered(content: tuple[str, str, int], offered: Arrival) -> bool:
    differing = content[2] ^ offered.known.mode
    return content[:2] == offered.known.content[:2] and not (
        differing & 0o100 if offered.is_umasked else differing
    )


def _stands_for(known: Known | None, offered: Arrival) -> bool:
    """Whether a pull would decide the same if it were offered the known record instead."""
    if known is None or known.kept_as or known.base != offered.known.base or known[:2] != offered.known[:2]:
        return False
    # A file's version alone tells that it is the same in the session, whatever mode the disk gave it.
    return known.type == "file" or is_as_offered(known.content, offered)
