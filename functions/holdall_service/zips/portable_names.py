"""Paths that Windows, macOS and Linux can all hold side by side."""

import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from itertools import chain, count

from holdall_service.protocol.names import NOT_ON_WINDOWS, name_on_disk


def portable_paths(paths: Iterable[str], *, favoured: Collection[str] = ()) -> dict[str, str]:
    """The result depends on the sets of paths alone. A path changes only if some system needs it to.

    The favoured paths are in the result too. In a clash, they and their folders keep their names.
    """
    children, favoured_children = _children(chain(paths, favoured)), _children(favoured)
    portable: dict[str, str] = {}
    # A folder sorts before all that lies in it.
    for folder in sorted(children):
        source, target = (f"{folder}/", f"{portable[folder]}/") if folder else ("", "")
        for name, new in _distinct_names(children[folder], favoured_children.get(folder, ())).items():
            portable[source + name] = target + new
    return portable


def allowed_name(name: str) -> str:
    return name_on_disk(NOT_ON_WINDOWS.sub("_", name)) if NOT_ON_WINDOWS.search(name) else name


def marked_names(name: str) -> Iterator[str]:
    """Names to try in turn, for one whose own is taken."""
    for checksum in count(zlib.crc32(name.encode())):
        yield name_on_disk(allowed_name(name), mark=f"~{checksum % 0x1000000:06x}")


def _children(paths: Iterable[str]) -> dict[str, set[str]]:
    children: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            was_known = path in children
            children[path].add(name)
            if was_known:
                break
    return children


def _distinct_names(names: set[str], favoured: Container[str]) -> dict[str, str]:
    allowed = {name: allowed_name(name) for name in names}
    if len(set(map(_folded, allowed.values()))) == len(names):
        return allowed
    chosen, taken, clashing = {}, set(), []
    # Among the rest, a name that needs no change gets priority.
    for name in sorted(names, key=lambda each: (each not in favoured, allowed[each] != each, each)):
        if (folded := _folded(allowed[name])) in taken:
            clashing.append(name)
        else:
            chosen[name] = allowed[name]
            taken.add(folded)
    for name in clashing:
        chosen[name] = next(new for new in marked_names(name) if _folded(new) not in taken)
        taken.add(_folded(chosen[name]))
    return chosen


def _folded(name: str) -> str:
    """Windows ignores letter case by upper-casing. macOS folds it, and ignores how accents are composed."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFD", name.upper().casefold())
