"""Finding a purged file under the other paths that it has had, so that no restore brings it back by one.

A life is a path's entries from a creation to the deletion that ends it. A move or a restore links two lives.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from holdall_service.items.entries import FileEntry

Life = list[FileEntry]


def entries_to_erase(files: Iterable[FileEntry]) -> Iterator[FileEntry]:
    """Each purged version, with the lives that it came from and those that it began.

    A life that had not ended by the purge is another file now, and stays. Stubs keep their links, so a pass
    that was killed finds the same.
    """
    life_of: dict[tuple[str, int], Life] = {}
    latest: dict[str, Life] = {}
    begun_from: dict[int, list[Life]] = defaultdict(list)
    unread: list[tuple[Life, int]] = []
    unpurged: dict[str, list[Life]] = defaultdict(list)
    for entry in files:
        if entry.is_purge:
            unread += [(life, entry.sequence) for life in unpurged.pop(entry.attachment_id, [])]
            latest.pop(entry.attachment_id, None)
            continue
        if entry.change == "created" or entry.attachment_id not in latest:
            life = latest[entry.attachment_id] = []
            unpurged[entry.attachment_id].append(life)
            if entry.came_from and entry.came_from in life_of:
                begun_from[life_of[entry.came_from][0].sequence].append(life)
        latest[entry.attachment_id].append(entry)
        life_of[entry.attachment_id, entry.version] = latest[entry.attachment_id]

    seen: set[int] = set()
    # The latest purge is followed first, since it reaches furthest.
    while unread:
        life, purged_at = unread.pop()
        if life[0].sequence not in seen:
            seen.add(life[0].sequence)
            yield from life
            sources = [
                life_of[each.came_from] for each in life if each.came_from and each.came_from in life_of
            ]
            unread += [
                (each, purged_at)
                for each in (*sources, *begun_from[life[0].sequence])
                if each[-1].change == "deleted" and each[-1].sequence < purged_at
            ]
