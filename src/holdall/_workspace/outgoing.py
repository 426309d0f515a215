"""Turning a folder's paths into changes, and changes into requests."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from holdall._disk.databases import MAGIC, SIDE_FILES
from holdall._disk.program import Captured
from holdall._disk.stamps import IS_POSIX, Stamp
from holdall._uploads.packing import content_fields
from holdall._workspace.local import Local
from holdall._workspace.scan import Scan, hash_of_target
from holdall._workspace.state import Known, mode_of, reliable
from holdall_service.protocol.limits import (
    CHANGES_BYTES,
    CHANGES_PER_REQUEST,
    MEMBER_BYTES,
    MIB,
    STAGED_PER_REQUEST,
)

REQUESTS_IN_FLIGHT = 3
# Lambda's 6 MB also holds the headers, and an escape for each quotation mark.
_REQUEST_BYTES = 5 * MIB + MIB // 4
_CHANGE_OVERHEAD_BYTES = 260
_FULL_REQUEST: tuple[int, ...] = (CHANGES_PER_REQUEST, STAGED_PER_REQUEST, _REQUEST_BYTES, CHANGES_BYTES)

# The protocol's `Change` as a plain dict, for speed: there may be 200,000, and the service validates them.
Change = dict[str, Any]


class Outgoing(NamedTuple):
    """A change that is ready to send, with what to record once it is committed."""

    path: str
    change: Change
    known: Known | None
    """The path's known record if the change is committed. None for a deletion."""
    large: Captured | None = None
    """A file too large to travel inside the request, which must be uploaded first."""
    deletions: tuple["Outgoing", ...] = ()
    """Those that must be in this commit: of a database's old journals, and of a renamed file's old name."""


class ChangeBuilder:
    """Makes each change conditional on its path's base version. `force` lifts that for files and links."""

    def __init__(self, local: Local, scan: Scan, *, force: bool) -> None:
        self._state = local.state
        self._scan = scan
        self._force = force

    def record(self, path: str, captured: Captured | None) -> Known:
        """A known record of the path as it is now, with its base unchanged. Only a file has `captured`."""
        before, seen = self._state.files.get(path), self._scan.entries[path]
        base, kept_as = (before.base, before.kept_as) if before else (0, None)
        if captured is None and seen.is_folder:
            return Known("folder", "", mode_of(seen, before), base, None, kept_as)
        stamp = reliable(seen, self._scan.clock, captured)
        if captured is None:
            return Known("link", hash_of_target(self._scan.targets[path]), 0, base, stamp, kept_as)
        return Known("file", captured.sha256, mode_of(captured.stamp, before), base, stamp, kept_as)

    def write(self, path: str, now: Known, captured: Captured | None) -> Outgoing:
        before, stamp = self._state.files.get(path), captured.stamp if captured else self._scan.entries[path]
        # Further edits go to the same conflict copy, or a watched file would make one at each push.
        copy_is_local = now.kept_as in self._scan.entries or now.kept_as in self._state.files
        if now.kept_as and (self._force or copy_is_local or not before or before.type != now.type):
            now = now._replace(base=0, kept_as=None)
        change = {"path": now.kept_as or path, **_time_and_mode(stamp, now)}
        # A first or a forced push writes unconditionally, but a folder must never replace someone's file.
        if now.type == "folder" or not (self._force or (before is None and not self._state.has_synced)):
            change |= _condition(now)
        if captured is None:
            return Outgoing(
                path,
                change | ({"link": self._scan.targets[path]} if stamp.is_link else {"folder": True}),
                now,
            )
        journals = self._stored_journals(path) if captured.head.startswith(MAGIC) and not now.kept_as else ()
        if stamp.size > MEMBER_BYTES:
            return Outgoing(path, change | {"sha256": now.sha256}, now, captured._replace(head=b""), journals)
        return Outgoing(path, change | content_fields(captured.head, now.sha256), now, None, journals)

    def write_file(self, path: str, captured: Captured) -> Outgoing:
        return self.write(path, self.record(path, captured), captured)

    def deletion(self, path: str) -> Outgoing:
        return Outgoing(path, {"path": path, "delete": True, **_condition(self._state.files[path])}, None)

    def _stored_journals(self, database: str) -> tuple[Outgoing, ...]:
        files = self._state.files
        paths = (database + each for each in SIDE_FILES)
        return tuple(self.deletion(each) for each in paths if each in files and files[each].is_in_session)


def flattened(batch: Iterable[Outgoing]) -> list[Outgoing]:
    return [each for change in batch for each in (change, *change.deletions)]


def requests(changes: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    """Splits the changes into batches, each as large as one request allows. Each becomes one commit."""
    batch: list[Outgoing] = []
    left = _FULL_REQUEST
    for each in changes:
        needed = _load_of(each)
        if min(left := tuple(map(operator.sub, left, needed))) < 0:
            yield batch
            batch, left = [], tuple(map(operator.sub, _FULL_REQUEST, needed))
        batch.append(each)
    if batch:
        yield batch


def _load_of(outgoing: Outgoing) -> tuple[int, ...]:
    """What a change uses of each limit in `_FULL_REQUEST`."""
    change, count = outgoing.change, 1 + len(outgoing.deletions)
    text = change["path"] + change.get("link", "")
    sent = len(change.get("content", "")) + count * (3 * len(text.encode()) + _CHANGE_OVERHEAD_BYTES)
    return count, outgoing.large is not None, sent, change.get("size", 0)


def _time_and_mode(stamp: Stamp, now: Known) -> Change:
    facts: Change = (
        {} if stamp.is_folder and stamp.size else {"mtime_ns": max(-(2**63), min(stamp.modified, 2**63 - 1))}
    )
    if now.type != "link":
        facts |= {"mode": now.mode} if IS_POSIX else {"executable": bool(now.mode & 0o100)}
    return facts


def _condition(known: Known) -> Change:
    return {"if_version" if isinstance(known.base, int) else "if_sha256": known.base}
