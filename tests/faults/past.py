"""What a mirror's events say that its session held at each point. A point here is a count of those events."""

from collections import defaultdict
from typing import NamedTuple


class Held(NamedTuple):
    file_id: str
    version: int
    data: bytes
    is_pruned: bool


def state_at(mirror, point=None):
    """By path. What has been purged since was never there."""
    versions = {event[1]: event[2] for event in mirror.events[:point] if event[1] in mirror.files}
    state = {}
    for file_id, version in versions.items():
        file = mirror.files[file_id]
        if version in file.known and not file.is_cleaned:
            path = f"attachments/{file_id}/{file.name}" if file.is_upload else file.name
            state[path] = Held(file_id, version, file.known[version], version in file.pruned)
    return state


def is_in_the_gap(mirror, point):
    return point is not None and mirror.gap[0] < point < mirror.gap[1]


def points_of(mirror):
    return [point for point in range(mirror.now + 1) if not is_in_the_gap(mirror, point)]


def is_lost(mirror, point):
    """Whether the whole state at that point can no longer be had."""
    return is_in_the_gap(mirror, point) or any(each.is_pruned for each in state_at(mirror, point).values())


def differences(mirror, since, until=None):
    """By path: what it held at each of the two points, where the bytes differ."""
    before, after = state_at(mirror, since), state_at(mirror, until)
    pairs = {path: (before.get(path), after.get(path)) for path in before | after}
    return {path: (a, b) for path, (a, b) in pairs.items() if not (a and b and a.data == b.data)}


def is_in(path, folder):
    return f"{path}/".startswith(f"{folder}/")


def cited_by(messages):
    return {each for _, cited in messages for each in cited}


def droppable(mirror, *, keep_versions=1, older_than=0):
    """The ids and versions that a prune with this rule drops."""
    states = (state_at(mirror, point) for point in (None, *mirror.checkpoints.values()))
    kept = cited_by(mirror.messages) | {each[:2] for state in states for each in state.values()}
    return {
        (file_id, version)
        for file_id, file in mirror.files.items()
        for version in file.versions
        if not (file.is_upload or (file_id, version) in kept)
        and file.version - version >= keep_versions
        and file.ended_at[version] + older_than <= mirror.world.seconds_ahead
    }


def renames_since(mirror, point):
    """For one push: each file that it created, with the one that it deleted, if only they had those bytes."""
    created, gone = defaultdict(list), defaultdict(list)
    for change, file_id, version in mirror.events[point:]:
        known = mirror.files[file_id].known
        if change == "created":
            created[known[version]].append((file_id, version))
        elif change == "deleted":
            gone[known[version - 1]].append((file_id, version - 1))
    return {new[0]: gone[data][0] for data, new in created.items() if len(new) == len(gone[data]) == 1}


def lives_on_elsewhere(mirror, file_id):
    """Whether moves took the path's last file to a path that still has it."""
    version = mirror.files[file_id].version
    while arrival := mirror.files[file_id].moved_to.get(version):
        file_id, version = arrival
        file = mirror.files[file_id]
        while version in file.known:
            version += 1
        if version > file.version:
            return True
    return False


def erased_with(mirror, file_id):
    """The ids and versions that a purge erases: the path's own, and the file's under paths that it has left.

    A life is a path's versions from a creation on. Moves, restores and pushed renames link lives, and a
    purge follows the links into each life that a deletion has ended.
    """
    life_of, latest, ended = {}, {}, set()
    for change, each, version in (event for event in mirror.events if event[1] in mirror.files):
        if change != "deleted":
            life_of[each, version] = latest.setdefault(each, (each, version))
        elif (life := latest.pop(each, None)) and version not in mirror.files[each].purges:
            ended.add(life)
    links = set()
    for (each, version), life in life_of.items():
        if source := life_of.get(mirror.files[each].came_from.get(version)):
            # A file that was only overwritten by this one had a life of its own before.
            links |= {(life, source), (source, life)} if life == (each, version) else {(life, source)}
        if source := life_of.get(mirror.files[each].renamed_from.get(version)):
            links.add((life, source))
    reached = {
        life
        for (each, version), life in life_of.items()
        if each == file_id and version in mirror.files[each].known
    }
    while more := {to for start, to in links if start in reached and to in ended} - reached:
        reached |= more
    return [version for version, life in life_of.items() if life in reached]
