"""Choosing paths by a glob, as ripgrep's `--glob` does. No glob makes matching backtrack without bound."""

import fnmatch
import re

from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.paths import normalized

_MOST_ALTERNATIVES = 64
_INNERMOST_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_ESCAPE_OR_NEGATED_SET = re.compile(r"\\(.)|\[\^")
# What one name of a path must match. None is `**`, which takes any number of names.
_Step = re.Pattern[str] | None


class Glob:
    """One with a slash may start at the top or at the folder. One without matches a name at any depth."""

    def __init__(self, glob: str, folder: str) -> None:
        self._excludes = glob.startswith("!")
        self._starts = {0, folder.count("/") + 1 if folder else 0}
        self._alternatives = [self._steps(each) for each in _without_braces(glob.removeprefix("!"))]

    def takes(self, path: str) -> bool:
        names = path.split("/")
        return any(self._matches(steps, names) for steps in self._alternatives) != self._excludes

    def _steps(self, glob: str) -> list[_Step]:
        steps = [None if name == "**" else _name_pattern(name) for name in normalized(glob).split("/")]
        at_any_depth: list[_Step] = [] if "/" in glob[:-1] else [None]
        with_contents: list[_Step] = [None] if self._excludes or glob.endswith("/") else []
        return at_any_depth + steps + with_contents

    def _matches(self, steps: list[_Step], names: list[str]) -> bool:
        reached = self._starts
        for step in steps:
            if step is None:
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {each + 1 for each in reached if each < len(names) and step.match(names[each])}
            if not reached:
                return False
        return len(names) in reached


def _name_pattern(name: str) -> re.Pattern[str]:
    def as_fnmatch_spells_it(found: re.Match[str]) -> str:
        return "[!" if found[1] is None else f"[{found[1]}]" if found[1] in "*?[" else found[1]

    return re.compile(fnmatch.translate(_ESCAPE_OR_NEGATED_SET.sub(as_fnmatch_spells_it, name)))


def _without_braces(glob: str) -> list[str]:
    done: list[str] = []
    left = [glob]
    while left:
        each = left.pop()
        if braces := _INNERMOST_BRACES.search(each):
            left += (each[: braces.start()] + word + each[braces.end() :] for word in braces[1].split(","))
        else:
            done.append(each)
        if len(done) + len(left) > _MOST_ALTERNATIVES:
            raise Refusal(Code.BAD_REQUEST, f"A glob's braces may give up to {_MOST_ALTERNATIVES} patterns.")
    return done
