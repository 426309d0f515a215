"""Choosing the modification time of a pulled file that replaces another. Build tools compare times."""

import os
from collections.abc import Container, Mapping, Sequence, Set
from stat import S_ISREG

from holdall._disk.stamps import Stamp
from holdall._workspace.local import Local
from holdall._workspace.placing import Arrival
from holdall._workspace.rules import Rules
from holdall._workspace.scan import scan
from holdall_service.protocol.paths import all_folders_of

# A pull sets a file's mtime back, so a file whose mtime and ctime are this close was written locally.
_WRITTEN_HERE_NANOSECONDS = 2 * 10**9


def never_older(
    local: Local, rules: Rules, arrivals: list[Arrival], differing: Container[str]
) -> list[Arrival]:
    """A file keeps its stored time only if that is later than the file it replaces and all written locally.

    Otherwise a build tool would take an undo, or an edit made elsewhere before the last build here, as
    already built. Such a file gets the present time. So does each newer file of this pull, in the order of
    their stored times. Known records are trusted for their stamps, but for the paths in `differing`.
    """
    replacing = {each.path: (each.mtime_ns, each.replaces.modified) for each in arrivals if each.replaces}
    if not replacing:
        return arrivals
    recorded = {
        path: known.stamp
        for path, known in local.state.files.items()
        if known.stamp and path not in differing
    }
    last_made = _last_made_here(recorded, replacing)
    earliest, its_old = min(replacing.values())
    # If the earliest is too old already, no other file can change the outcome.
    if earliest > max(its_old, last_made):
        last_made = max(last_made, _last_made_here(_unrecorded(local, rules, recorded.keys()), replacing))
    too_old = [stored for stored, old in replacing.values() if stored <= max(old, last_made)]
    if not too_old:
        return arrivals
    first, now = min(too_old), local.clock()
    moved = sorted(
        (each.mtime_ns, each.path)
        for each in arrivals
        if each.mtime_ns >= first and each.known.type == "file"
    )
    times = {
        path: max(now + rank, stored, replacing.get(path, (0, 0))[1] + 1)
        for rank, (stored, path) in enumerate(moved)
    }
    return [each._replace(mtime_ns=times.get(each.path, each.mtime_ns)) for each in arrivals]


def _last_made_here(stamps: Mapping[str, Sequence[int]], replacing: Container[str]) -> int:
    made_here = (
        modified
        for path, (_, mode, _, modified, changed) in stamps.items()
        if 0 <= changed - modified < _WRITTEN_HERE_NANOSECONDS and S_ISREG(mode) and path not in replacing
    )
    return max(made_here, default=-(2**63))


def _unrecorded(local: Local, rules: Rules, recorded: Set[str]) -> dict[str, Stamp]:
    """A scan without the recorded paths. Names alone tell which folders it need not enter."""
    folders = all_folders_of(recorded)
    expected, with_others = folders.union(recorded), set()
    for folder in folders:
        try:
            names = os.listdir(f"{local.root.path}/{folder}")  # noqa: PTH208 (a `Path` for each name is slow)
        except OSError:
            continue
        if not expected.issuperset([f"{folder}/{name}" for name in names]):
            with_others.add(folder)
    return scan(local.root, rules, 0, without=expected - with_others - all_folders_of(with_others)).entries
