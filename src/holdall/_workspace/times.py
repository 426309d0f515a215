"""The time that a pulled file gets when it replaces another. Build tools compare times, not bytes."""

from holdall._workspace.local import Local
from holdall._workspace.placing import Arrival
from holdall._workspace.rules import Rules
from holdall._workspace.scan import scan

# A pull dates a file back, so one whose two times are this close was written here.
_WRITTEN_HERE_NANOSECONDS = 2 * 10**9


def never_older(local: Local, rules: Rules, arrivals: list[Arrival]) -> list[Arrival]:
    """A file keeps its stored time only if that is after the file it replaces, and all that was made here.

    The others get the present time, in their stored order. Otherwise an undo, or an edit that was made
    elsewhere before the last build here, would look built already.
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
    too_old = sorted(
        (stored, path) for path, (stored, old) in replacing.items() if stored <= max(old, last_made)
    )
    times = {path: max(now + rank, replacing[path][1] + 1) for rank, (_, path) in enumerate(too_old)}
    return [each._replace(mtime_ns=times.get(each.path, each.mtime_ns)) for each in arrivals]
