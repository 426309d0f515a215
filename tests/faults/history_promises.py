"""The promises about a session's past, and about the fold that keeps reading it cheap."""

import zlib
from collections import Counter
from dataclasses import replace

from holdall_service.handlers import runtime
from holdall_service.items import folds, keys
from holdall_service.items.entries import FileEntry, MessageEntry
from holdall_service.protocol.workspaces import WorkspaceFile
from tests.faults import past
from tests.faults.operations import PRUNED
from tests.support.tenants import ok, refusal, sha256


def check(mirror, stored, objects, *, every_point):
    _tail_is_short(stored)
    if stored.head.fold:
        _fold_is_a_replay(stored, objects)
        _pull_finds_the_bytes(mirror, objects)
    sequences, chance = stored.sequences(), mirror.world.chance
    if mirror.checkpoints:
        named = {each["name"]: each["sequence"] for each in mirror.ask("GET", "/checkpoints")["checkpoints"]}
        points = {name: sum(each <= sequence for each in sequences[1:]) for name, sequence in named.items()}
        assert points == mirror.checkpoints, "the checkpoints are not those acknowledged"
    points = range(len(sequences))
    for point in points if every_point else [chance.choice(points)]:
        _listing_is_the_state(mirror, point, sequences[point])
        if mirror.files and not past.is_in_the_gap(mirror, point):
            _read_is_the_state(mirror, point, sequences[point])
            _diff_is_the_change(mirror, point, chance.choice(past.points_of(mirror)), sequences)


def _get(mirror, route, **params):
    return mirror.session.http.get(mirror.session.path + route, params=params)


def _folders_of(path):
    return [path[:place] for place, character in enumerate(path) if character == "/"]


def _facts(held):
    return held and (held.file_id, held.version, sha256(held.data))


def _facts_in(entry):
    return entry and entry["sha256"] and (entry["attachment_id"], entry["version"], entry["sha256"])


def _listing_is_the_state(mirror, point, sequence):
    response = _get(mirror, "/files", recursive=True, at=sequence)
    if past.is_lost(mirror, point):
        assert response.status_code == PRUNED[0], f"a pruned state is listed at {sequence}"
        return
    expected = {path: _facts(held) for path, held in past.state_at(mirror, point).items()}
    expected |= {folder: None for path in expected for folder in _folders_of(path)}
    listed = [(each["path"], _facts_in(each)) for each in ok(response)["entries"]]
    assert sorted(listed) == sorted(expected.items()), f"the listing at {sequence} is not the state then"


def _read_is_the_state(mirror, point, sequence):
    """Of one path, which may also be one that had nothing then."""
    state = past.state_at(mirror, point)
    path = mirror.world.chance.choice([*state, *(each.name for each in mirror.files.values())])
    response, held = _get(mirror, "/file", path=path, at=sequence), state.get(path)
    expected = (404, "path_not_found") if held is None else PRUNED if held.is_pruned else sha256(held.data)
    found = sha256(response.content) if response.is_success else refusal(response)
    assert found == expected, f"a read at {sequence} is not the state then: {path} gives {found}"


def _diff_is_the_change(mirror, since, until, sequences):
    response = _get(mirror, "/diff", since=sequences[since], until=sequences[until])
    pairs = past.differences(mirror, since, until)
    if any(held and held.is_pruned for pair in pairs.values() for held in pair):
        assert response.status_code == PRUNED[0], "a diff shows a pruned version"
        return
    assert [
        (each["path"], each["change_type"], _facts_in(each["before"]), _facts_in(each["after"]))
        for each in ok(response)["changes"]
    ] == [
        (path, "updated" if a and b else "deleted" if a else "created", _facts(a), _facts(b))
        for path, (a, b) in sorted(pairs.items())
    ], f"the diff is not the change from {sequences[since]} to {sequences[until]}"


def _tail_is_short(stored):
    """Promise 11: a read replays only what follows the fold."""
    head, tunables = stored.head, runtime.service().tunables
    folded = head.usable_fold.sequence if head.usable_fold else 0
    # The chunks of one commit share their time. What a fork inherited was no commit of its own.
    commits = {run[-1].at for last, run in stored.chunks if last > folded and run[-1].at > head.created_at}
    assert len(commits) <= tunables.unfolded_commits, f"the log's tail is long: {len(commits)} commits"
    assert head.sequence - folded <= tunables.unfolded_entries, "the log's tail is long"
    assert not head.folding, "no fold will ever start again"


def sections_of(fold, data):
    """The fold's directory, segments, citations and the places of its copies."""

    def section(kind, span):
        return folds.unpacked(kind, data[span.offset :][: span.size])

    directory = section(folds.Directory, fold.directory)
    return (
        directory,
        [section(folds.Segment, each) for each in directory.segments],
        section(folds.Citations, directory.citations).cited,
        section(folds.Copies, directory.copies).offsets if directory.copies.size else {},
    )


def _fold_is_a_replay(stored, objects):
    fold, sid = stored.head.fold, stored.head.sid
    data, log = objects[stored.fold_key], stored.entries[: fold.sequence]
    _, segments, cited, copies = sections_of(fold, data)
    latest = {each.attachment_id: each for each in log if isinstance(each, FileEntry)}
    live = sorted(
        (each for each in latest.values() if each.present),
        key=lambda each: folds.sort_key(each.relative_path),
    )
    assert (
        [each for segment in segments for each in segment.entries],
        {folder: count for segment in segments for folder, count in segment.folders.items()},
        set(cited),
    ) == (
        [replace(each, pruned=None) for each in live],
        Counter(folder for each in live for folder in _folders_of(each.relative_path)),
        {pair for each in log if isinstance(each, MessageEntry) for pair in each.cited},
    ), "the fold is not a replay of the log"
    kept = {
        folds.copy_key(each.blob)
        for each in stored.entries
        if isinstance(each, FileEntry) and each.holds_bytes
    }
    assert copies.keys() <= kept, "the fold copies bytes of no file"
    for blob in (each.blob for each in live if each.holds_bytes and folds.copy_key(each.blob) in copies):
        original = objects[keys.in_bucket(keys.BUNDLES, sid, blob.object_id)][blob.offset :]
        copy = data[copies[folds.copy_key(blob)] :]
        assert copy[: blob.stored_size] == original[: blob.stored_size], "a fold's copy is not the file"


def _pull_finds_the_bytes(mirror, objects):
    """A pull may be sent to the fold's copies."""
    snapshot, found = mirror.ask("GET", "/workspace/files"), {}
    for file in map(WorkspaceFile._make, snapshot["files"]):
        area = keys.BUNDLES if file.object.startswith("b") else keys.OBJECTS
        if file.object in snapshot["in_blocks"]:
            link = mirror.ask("POST", "/workspace/links", json={"objects": [file.object]})["links"][
                file.object
            ]
            found[file.path] = mirror.tenant.bare.get(link).content
            continue
        data = objects[keys.in_bucket(area, mirror.sid, file.object[1:])][file.offset :][: file.length]
        found[file.path] = zlib.decompress(data, -15) if file.deflated else data
    state = past.state_at(mirror)
    assert all(found.get(path) == held.data for path, held in state.items()), "a pull gets other bytes"
