"""Paths that Windows, macOS and Linux can all hold side by side."""

import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable

from holdall_service.protocol.names import NOT_ON_WINDOWS, UPLOADS_FOLDER, name_on_disk


def portable_paths(paths: Iterable[str]) -> dict[str, str]:
    """The result depends on the set of paths alone. A path changes only if some system needs it to."""
    children: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            was_known = path in children
            children[path].add(name)
            if was_known:
                break
    portable: dict[str, str] = {}
    # A folder sorts before all that lies in it.
    for folder in sorted(children):
        source, target = (f"{folder}/", f"{portable[folder]}/") if folder else ("", "")
        for name, new in _distinct_names(children[folder]).items():
            portable[source + name] = target + new
    return portable


def _distinct_names(names: set[str]) -> dict[str, str]:
    allowed = {name: _allowed(name) for name in names}
    chosen, taken, clashing = {}, set(), []
    # A name that needs no change has first claim to itself.
    for name in sorted(names, key=lambda each: (each != UPLOADS_FOLDER, allowed[each] != each, each)):
        if (folded := _folded(allowed[name])) in taken:
            clashing.append(name)
        else:
            chosen[name] = allowed[name]
            taken.add(folded)
    for name in clashing:
        checksum = zlib.crc32(name.encode())
        while _folded(new := name_on_disk(allowed[name], mark=f"~{checksum % 0x1000000:06x}")) in taken:
            checksum += 1
        chosen[name] = new
        taken.add(_folded(new))
    return chosen


def _allowed(name: str) -> str:
    return name_on_disk(NOT_ON_WINDOWS.sub("_", name)) if NOT_ON_WINDOWS.search(name) else name


def _folded(name: str) -> str:
    """Windows ignores letter case by upper-casing. macOS folds it, and ignores how accents are composed."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFD", name.upper().casefold())
