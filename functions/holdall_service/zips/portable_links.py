"""Links' targets, spelled with the portable names of what they pass through and reach."""

from collections.abc import Iterator, Mapping
from itertools import chain

from holdall_service.zips.portable_names import allowed_name, marked_names


def portable_targets(links: Mapping[str, str], portable: Mapping[str, str]) -> dict[str, str]:
    """Each link's new target, by its path. `portable` is what `portable_paths` gave for the whole tree.

    Only names change, so a target that stayed inside the tree still does.
    """
    taken = set(portable.values()) if links else set()
    targets: dict[str, str] = {}
    # Where each link ends. None if that is nowhere, or is not known yet, as in a loop.
    ends: dict[str, str | None] = {}

    def follow(link: str) -> Iterator[str]:
        """Resolves a link. Yields each link on the way that must be resolved first."""
        ends[link] = None
        place: str | None = link.rpartition("/")[0]
        steps = []
        for step in links[link].split("/"):
            if step in ("", ".", ".."):
                steps.append(step)
                if place and step == "..":
                    place = place.rpartition("/")[0]
            elif place is None:
                steps.append(allowed_name(step))
            elif (path := _joined(place, step)) in portable:
                steps.append(portable[path].rpartition("/")[2])
                if path in links and path not in ends:
                    yield path
                place = ends.get(path, path)
            else:
                # The target does not exist, and must not come to match the new name of something else.
                names, folder = chain([allowed_name(step)], marked_names(step)), portable.get(place, "")
                steps.append(next(name for name in names if _joined(folder, name) not in taken))
                place = None
        ends[link], targets[link] = place, "/".join(steps)

    for link in sorted(links):
        # A chain of links may be longer than Python lets calls nest.
        following = [] if link in ends else [follow(link)]
        while following:
            if needed := next(following[-1], None):
                following.append(follow(needed))
            else:
                following.pop()
    return targets


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
