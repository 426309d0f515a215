"""Which of a session's entries and messages a fork takes. They keep the parent's sequences here."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from holdall_service.items.entries import FileEntry, MessageEntry, id_key
from holdall_service.items.messages import MessageItem
from holdall_service.operations.files.files import versions_of
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.messages import messages
from holdall_service.operations.store.session import Session

_MESSAGES_PER_READ = 1000


class Inheritance(NamedTuple):
    entries: list[FileEntry | MessageEntry]
    messages: list[MessageItem]
    gap: tuple[int, int]
    """Between these two of the parent's points, the entries do not show the files as they were."""


def of(session: Session, manifest: Manifest, *, history: bool) -> Inheritance:
    at = manifest.sequence
    manifest.require_kept()
    sent = messages.history(session, page_size=_MESSAGES_PER_READ)
    items = list(itertools.takewhile(lambda item: item.sequence <= at, sent))
    cited = {each for item in items for each in item.cited}
    files = _every_version(session, at) if history else list(_current_and_cited(session, manifest, cited))
    entries: list[FileEntry | MessageEntry] = [
        *files,
        *_purges(cited, files, at),
        *map(messages.entry_of, items),
    ]
    entries.sort(key=lambda each: (each.sequence, isinstance(each, MessageEntry)))
    return Inheritance(
        entries, items, session.head.gap if history else (_unchanged_through(session, manifest), at)
    )


def _unchanged_through(session: Session, manifest: Manifest) -> int:
    """The last point whose versions are all still current, so that a fork has it whole in any case."""
    start, stop = session.head.gap
    last = min(manifest.sequence, start) if start < stop else manifest.sequence
    current = {each.sequence for each in manifest.entries()}
    for entry in session.log.entries(0, last):
        if isinstance(entry, FileEntry) and entry.blob and entry.sequence not in current:
            return entry.sequence - 1
    return last


def _every_version(session: Session, at: int) -> list[FileEntry]:
    files = [each for each in session.log.entries(0, at) if isinstance(each, FileEntry) and each.blob]
    latest = (
        session.index.find({id_key(each.attachment_id) for each in files}) if session.head.purged_at else {}
    )
    return [
        each for each in files if each.version >= latest.get(id_key(each.attachment_id), each).first_version
    ]


def _current_and_cited(
    session: Session, manifest: Manifest, cited: set[tuple[str, int]]
) -> Iterator[FileEntry]:
    """With deletions made up where they are needed, so that the entries replay to the same state."""
    current = {each.attachment_id: each for each in manifest.entries()}
    versions = versions_of(session, cited) | {(each, entry.version): entry for each, entry in current.items()}
    last: dict[str, FileEntry] = {}
    for (attachment_id, _), entry in sorted(versions.items()):
        before = last.get(attachment_id)
        if before and before.form != entry.form:
            yield _deletion(before, entry.sequence)
            before = None
        yield replace(entry, change="updated" if before else "created")
        last[attachment_id] = entry
    yield from (_deletion(entry, manifest.sequence) for each, entry in last.items() if each not in current)


def _deletion(entry: FileEntry, sequence: int) -> FileEntry:
    return replace(entry, change="deleted", version=entry.version + 1, sequence=sequence, moved_from=None)


def _purges(cited: set[tuple[str, int]], files: list[FileEntry], at: int) -> Iterator[FileEntry]:
    """A purged file that a message cites uses up its versions, or a new file at its path would be cited."""
    inherited = {each.attachment_id for each in files}
    for attachment_id, version in dict(sorted(cited)).items():
        if attachment_id not in inherited:
            yield FileEntry(
                sequence=at,
                change="deleted",
                attachment_id=attachment_id,
                version=version + 1,
                first_version=version + 2,
                name="",
                mime_type="",
            )
