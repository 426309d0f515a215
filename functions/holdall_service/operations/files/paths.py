"""Reading by path: one entry, or a page of a folder."""

import base64
import itertools
import posixpath
from collections.abc import Sequence
from contextlib import suppress

from holdall_service.items.entries import FileEntry, id_key, version_key
from holdall_service.operations.files import points, views
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.files import Entry, EntryPage
from holdall_service.protocol.names import UNDER_AN_ID
from holdall_service.protocol.paths import (
    all_folders_of,
    folders_of,
    is_in,
    is_within,
    normalized,
    unsafe_because,
)

_MOST_LINKS = 16


def unusable(path: str, reason: str) -> Refusal:
    return Refusal(Code.INVALID_PATH, f"The path {path[:200]!a} cannot be used: {reason}.")


def no_such_path(path: str) -> Refusal:
    return Refusal(Code.PATH_NOT_FOUND, f"There is nothing at {path[:200]!r}.")


def require_safe(path: str) -> None:
    if path and (reason := unsafe_because(path)):
        raise unusable(path, reason)


def find(session: Session, path: str, at: int, *, deleted: bool = False) -> FileEntry | None:
    """The path's entry, perhaps a pruned one. `deleted` also finds the entry that deleted it."""
    return find_many(session, [path], at, deleted=deleted).get(path)


def find_many(
    session: Session, wanted: Sequence[str], at: int, *, deleted: bool = False
) -> dict[str, FileEntry]:
    """As `find`, with one lookup for all. A path that has nothing is left out."""
    for path in wanted:
        require_safe(path)
    own = {path: id_key(session.head.path_id(path)) for path in wanted}
    under_ids = {path: match for path in wanted if (match := UNDER_AN_ID.match(path))}
    found = session.index.find([*own.values(), *(id_key(each[1]) for each in under_ids.values())])
    if len(found) > 1:
        # Saves each search among a file's versions most of its round trips.
        newer = (each for each in found.values() if each.sequence > at)
        session.index.find(version_key(each.attachment_id, each.version - 1) for each in newer)

    def entry_at(path: str) -> FileEntry | None:
        entry = points.version_at(session, found[own[path]], at) if own[path] in found else None
        if entry and (entry.present or (deleted and entry.blob)):
            return entry
        if not ((under := under_ids.get(path)) and (latest := found.get(id_key(under[1])))):
            return None
        # An upload, or a version at the fixed path that a prompt gives it.
        entry = points.version(session, latest, int(under[2] or 1))
        is_there = entry and entry.listed and entry.sequence <= at
        return entry if entry and is_there and path in (entry.relative_path, entry.cited_path) else None

    return {path: entry for path in wanted if (entry := entry_at(path))}


def followed(session: Session, path: str, at: int, *, within: str = "") -> str:
    """Where the path leads through any links. One that leaves the folder `within` leads nowhere."""
    asked = path
    for _ in range(_MOST_LINKS):
        if not is_in(path, within):
            break
        entry = find(session, path, at)
        if entry is None:
            folders = folders_of(path)
            session.index.find(id_key(session.head.path_id(each)) for each in folders)
            entry = next(filter(None, (find(session, each, at) for each in folders)), None)
        if not (entry and entry.target):
            return path
        link = entry.relative_path
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), entry.target))
        path = normalized(target + path.removeprefix(link))
    raise no_such_path(asked)


def all_followed(session: Session, wanted: Sequence[str], at: int) -> list[str]:
    """As `followed`, with one lookup for all the paths that meet no link."""
    names = {*wanted, *all_folders_of(wanted)} - {""}
    latest = session.index.find(id_key(session.head.path_id(each)) for each in names).values()
    maybe_links = {each.relative_path for each in latest if each.target or each.sequence > at}
    return [followed(session, each, at) if is_within(each, maybe_links) else each for each in wanted]


def in_real_folders(session: Session, wanted: Sequence[str], at: int) -> list[str]:
    """Follows the links above each path, but not one at it."""
    folders = all_followed(session, [posixpath.dirname(each) for each in wanted], at)
    return list(map(posixpath.join, folders, map(posixpath.basename, wanted)))


def has_entries(session: Session, folder: str, at: int) -> bool:
    return next(Manifest(session, at).rows(folder, recursive=False), None) is not None


def stat(session: Session, path: str, at: int, *, deleted: bool = False) -> FileEntry | None:
    """None for a folder that has no entry of its own."""
    if entry := find(session, path, at):
        points.require_kept([entry])
        return entry
    if not path or has_entries(session, path, at):
        return None
    if deleted and (entry := find(session, path, at, deleted=True)):
        return entry
    raise no_such_path(path)


def list_page(
    session: Session, folder: str, at: int | str | None, *, recursive: bool, limit: int, page: str | None
) -> EntryPage:
    require_safe(folder)
    cursor, after = page_start(session, page, at)
    manifest = Manifest(session, cursor)
    if at is not None:
        manifest.require_kept(folder, recursive=recursive)
    rows = list(itertools.islice(manifest.rows(folder, recursive=recursive, after=after), limit + 1))
    if folder and not rows and (real := followed(session, folder, cursor)) != folder:
        return list_page(session, real, at, recursive=recursive, limit=limit, page=page)
    if folder and not (rows or page):
        if (entry := find(session, folder, cursor)) is None:
            raise no_such_path(folder)
        if entry.form != "folder":
            raise Refusal(Code.PATH_CONFLICT, f"'{folder}' is a {entry.form or 'file'}, not a folder.")
    return EntryPage(
        entries=[
            views.entry(row.entry) if row.entry else Entry(path=row.path, type="folder")
            for row in rows[:limit]
        ],
        cursor=cursor,
        next_page=page_after(cursor, rows[limit - 1].path) if len(rows) > limit else None,
    )


def page_after(cursor: int, position: str) -> str:
    return f"{cursor}.{base64.urlsafe_b64encode(position.encode()).decode()}"


def page_start(session: Session, page: str | None, at: int | str | None = None) -> tuple[int, str]:
    """The point and the position that `page_after` was given, or for a first page the point `at`."""
    if page is None:
        return points.sequence_of(session, at), ""
    with suppress(ValueError):
        cursor, position = page.split(".")
        if 0 <= int(cursor) <= session.head.sequence:
            after = base64.b64decode(position, b"-_", validate=True).decode()
            return points.sequence_of(session, int(cursor)), after
    raise Refusal(Code.BAD_REQUEST, "That page is not one of this session's. Start the listing again.")
