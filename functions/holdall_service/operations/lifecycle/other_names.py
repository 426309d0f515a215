"""Finding a purged file under the other paths that it has had, so that no restore brings it back by one.

A life is a path's entries from a creation to the deletion that ends it. A move, a restore, or a
rename that was pushed links two lives.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from holdall_service.items.entries import FileEntry, id_key, version_key
from holdall_service.operations.store.session import Session

Life = list[FileEntry]


def moved_to(session: Session, latest: FileEntry) -> FileEntry | None:
    """If moves have taken this path's last file elsewhere, and it is still there: its entry."""
    entry = latest
    while entry.change == "deleted" and entry.action == "move":
        # A move writes the new path just before it deletes the old one.
        [arrival] = session.log.entries(entry.sequence - 2, entry.sequence - 1)
        if not (
            isinstance(arrival, FileEntry) and arrival.came_from == (entry.attachment_id, entry.version - 1)
        ):
            return None
        [last] = session.index.find([id_key(arrival.attachment_id)]).values()
        if arrival.version < last.first_version:
            return None
        versions = range(arrival.version, last.version)
        later = session.index.find(version_key(last.attachment_id, each) for each in versions).values()
        entry = min(
            (each for each in later if each.change == "deleted"), key=attrgetter("version"), default=last
        )
    return entry if entry.present and entry is not latest else None


def entries_to_erase(files: Iterable[FileEntry]) -> Iterator[FileEntry]:
    """Each purged version, with the lives that it came from and those that it began.

    A life that had not ended by the purge is another file now, and stays. The furthest lives come first, so
    a pass that was killed still finds the way to the rest.
    """
    lives = _Lives(files)
    found: dict[int, Life] = {}
    unread = lives.purged
    # The latest purge is followed first, since it reaches furthest.
    while unread:
        life, purged_at = unread.pop()
        if life[0].sequence not in found:
            found[life[0].sequence] = life
            linked = lives.linked[life[0].sequence]
            unread += [
                (each, purged_at)
                for each in linked
                if each[-1].change == "deleted" and each[-1].sequence < purged_at
            ]
    return (entry for life in reversed(found.values()) for entry in life)


class _Lives:
    def __init__(self, files: Iterable[FileEntry]) -> None:
        self.purged: list[tuple[Life, int]] = []
        """Each with the sequence of its purge."""
        self.linked: dict[int, list[Life]] = defaultdict(list)
        """By a life's first sequence: the lives that it came from, and those that it began."""
        life_of: dict[tuple[str, int], Life] = {}
        by_id: dict[str, list[Life]] = defaultdict(list)
        # A push has no moves: it creates one path, and deletes another that had the same bytes.
        pushed: dict[tuple[object, str, str], list[Life]] = defaultdict(list)
        for entry in files:
            own = by_id[entry.attachment_id]
            if entry.is_purge:
                self.purged += [(life, entry.sequence) for life in by_id.pop(entry.attachment_id)]
                continue
            if entry.change == "created" or not own:
                own.append([])
            life = life_of[entry.attachment_id, entry.version] = own[-1]
            life.append(entry)
            if entry.came_from and entry.came_from in life_of:
                self._link(life_of[entry.came_from], life, began=entry.change == "created")
            if entry.path and entry.blob and entry.blob.size and not (entry.action or entry.form):
                pushed[entry.batch or entry.at, entry.blob.sha256, entry.change].append(life)
        for (push, sha256, change), created in pushed.items():
            gone = pushed.get((push, sha256, "deleted"), [])
            if change == "created" and len(created) == len(gone) == 1:
                # Backwards only: stubs lose this link, and a life's deletion is the last to be scrubbed.
                self._link(gone[0], created[0], began=False)

    def _link(self, old: Life, new: Life, *, began: bool) -> None:
        self.linked[new[0].sequence].append(old)
        if began:
            self.linked[old[0].sequence].append(new)
