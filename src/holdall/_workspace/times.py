"""Choosing the modification time of a pulled file that replaces another. Build tools compare times."""

from holdall._workspace.local import Local
from holdall._workspace.placing import Arrival
from holdall._workspace.rules import Rules
from holdall._workspace.scan import scan

# A pull sets a file's mtime back, so a file whose mtime and ctime are this close was written locally.
_WRITTEN_HERE_NANOSECONDS = 2 * 10**9


def never_older(local: Local, rules: Rules, arrivals: list[Arrival]) -> list[Arrival]:
    """A file keeps its stored time only if that is later than the file it replaces and all written locally.

    Otherwise a build tool would take an undo, or an edit made elsewhere before the last build here, as
    already built. Such a file gets the present time. So does each newer file of this pull, in the order of
    their stored times.
    """
    replacing = {each.path: (each.mtime_ns, each.replaces.modified) for each in arrivals if each.replaces}
    if not replacing:
        return arrivals
    now = local.clock()
    made_here = (
        stamp.modified
        for path, stamp in scan(local.root, rules, now).entries.items()
        if stamp.is_file
        and 0 <= stamp.changed - stamp.modified < _WRITTEN_HERE_NANOSECONDS
        and path not in replacing
    )
    last_made = max(made_here, default=-(2**63))
    too_old = [stored for stored, old in replacing.values() if stored <= max(old, last_made)]
    if not too_old:
        return arrivals
    first = min(too_old)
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
