"""What a restore, a move, a copy or a deletion must do to each path. None of them moves any bytes."""

from dataclasses import replace
from typing import NamedTuple

from holdall_service.content.media_types import media_type
from holdall_service.items.entries import FileEntry, folder_key, id_key
from holdall_service.operations.files import paths, points
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.files.paths import no_such_path, unusable
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal, VersionConflict
from holdall_service.protocol.files import Copy, Delete, Move, as_list
from holdall_service.protocol.history import Restore
from holdall_service.protocol.paths import (
    all_folders_of,
    is_in,
    is_within,
    unsafe_link_because,
    unwritable_because,
)

Wanted = Restore | Move | Copy | Delete


class Step(NamedTuple):
    source: FileEntry
    """The version that it writes somewhere, deletes, or both."""
    written: FileEntry | None
    deletes_source: bool

    @property
    def paths(self) -> list[str]:
        changed = (self.written, self.source if self.deletes_source else None)
        return [each.relative_path for each in changed if each]


def of(session: Session, wanted: Wanted, base: int) -> list[Step]:
    """The steps, in an order that is safe to stop in, for the workspace as it was at `base`."""
    if isinstance(wanted, Restore):
        return _restoring(session, wanted, base)
    if isinstance(wanted, Delete):
        return _deleting(session, wanted, base)
    return _copying(session, wanted, base)


def _deleting(session: Session, wanted: Delete, base: int) -> list[Step]:
    named = _named(session, as_list(wanted.path), base, if_version=wanted.if_version, must_be_writable=True)
    for path, within in named.items():
        if not wanted.recursive and not within.keys() <= named.keys():
            raise Refusal(
                Code.PATH_CONFLICT, f"The folder '{path}' is not empty, and the deletion is not recursive."
            )
    entries = {path: entry for within in named.values() for path, entry in within.items()}
    return [Step(each, None, True) for each in reversed(entries.values())]


def _restoring(session: Session, wanted: Restore, base: int) -> list[Step]:
    at = points.sequence_of(session, wanted.at)
    differences = [
        each
        for each in points.between(session, at, base, with_latest=wanted.paths is None)
        if any(side and side.path for side in each)
    ]
    if wanted.paths is not None and "" not in wanted.paths:
        named = set(wanted.paths)
        differences = [each for each in differences if is_within(each.path, named)]
        _require_known(session, named, {each.path for each in differences}, base)
    if wanted.keep_after is not None:
        later = points.between(session, points.sequence_of(session, wanted.keep_after), base)
        kept = {each.path for each in later if each.is_real}
        differences = [each for each in differences if each.path not in kept]
    differences = sorted((each for each in differences if each.is_real), key=lambda each: each.path)
    points.require_kept(each.before for each in differences)
    # What stands where a folder must be, or in a folder that must be a file, goes first. Files that shrink
    # are next, so that a full session has room for the others.
    writes = sorted(differences, key=lambda each: not _shrinks(each))
    return [
        *(Step(after, None, True) for before, after in reversed(differences) if after and not before),
        *(
            Step(before, replace(before, came_from=(before.attachment_id, before.version)), False)
            for before, _ in writes
            if before
        ),
    ]


def _shrinks(difference: points.Difference) -> bool:
    old, now = difference
    return bool(old and now and old.listed and now.listed and old.content.size < now.content.size)


def _require_known(session: Session, named: set[str], changed: set[str], base: int) -> None:
    """A mistyped path would otherwise restore nothing, in silence."""
    unchanged = named - changed - all_folders_of(changed)
    found = session.index.find(
        key for path in unchanged for key in (id_key(session.head.path_id(path)), folder_key(path))
    )
    for path in sorted(unchanged):
        if folder_key(path) not in found and id_key(session.head.path_id(path)) not in found:
            paths.stat(session, path, base)


def _copying(session: Session, wanted: Copy, base: int) -> list[Step]:
    is_move, olds = isinstance(wanted, Move), as_list(wanted.source)
    named = _named(session, olds, base, if_version=wanted.if_version, must_be_writable=is_move)
    taken = {path for within in named.values() for path in within}
    steps, changed = [], set[str]()
    for old, new in zip(olds, as_list(wanted.path), strict=True):
        if new == old:
            continue
        if is_in(new, old):
            raise unusable(new, f"it lies in '{old}' itself")
        for old_path, source in named[old].items():
            path = (new + old_path.removeprefix(old)).lstrip("/")
            if path in taken:
                raise Refusal(
                    Code.PATH_CONFLICT,
                    f"'{path}' would be both taken and written. Go by way of a new folder.",
                )
            # The top has no entry of its own.
            written = _at_new_path(source, path, is_move=is_move) if path or source.form != "folder" else None
            steps.append(step := Step(source, written, is_move))
            if twice := changed.intersection(step.paths):
                raise Refusal(Code.PATH_CONFLICT, f"'{min(twice)}' would be changed twice in one edit.")
            changed.update(step.paths)
    return steps


def _at_new_path(source: FileEntry, path: str, *, is_move: bool) -> FileEntry:
    if reason := unwritable_because(path, is_folder=source.form == "folder"):
        raise unusable(path, reason)
    if source.target and (reason := unsafe_link_because(path, source.target)):
        raise unusable(path, f"it would be a link, and {reason}")
    name = path.rpartition("/")[2]
    return replace(
        source,
        path=path,
        name=source.name if name == source.relative_path.rpartition("/")[2] and source.path else name,
        mime_type=media_type(source.content.sniffed, name, source.mime_type),
        mtime_ns=source.modified_ns if is_move else None,
        came_from=(source.attachment_id, source.version) if is_move else None,
    )


def _named(
    session: Session, wanted: list[str], base: int, *, if_version: int | None, must_be_writable: bool
) -> dict[str, dict[str, FileEntry]]:
    """For each path, by path: the entry at it, then all that is in it."""
    if "" in wanted:
        raise unusable("", "it is the whole workspace: name a file or a folder")
    found, manifest, named = paths.find_many(session, wanted, base), Manifest(session, base), {}
    for path in dict.fromkeys(wanted):
        own = found.get(path)
        entries = named[path] = {path: own} if own else {}
        if not own or own.form == "folder":
            entries |= {each.relative_path: each for each in manifest.entries(path)}
        if if_version not in (None, own.version if own else 0):
            raise VersionConflict([path])
        if not entries:
            raise no_such_path(path)
        points.require_kept(entries.values())
        for each, entry in entries.items():
            if must_be_writable and entry.path != each:
                raise unusable(each, "it is an upload or a cited version, which can be copied or purged")
    return named
