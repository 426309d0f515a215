"""Long-polling a session's log."""

import time
from collections.abc import Callable

from holdall_service.operations import records
from holdall_service.operations.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.events import Event, EventPage
from holdall_service.protocol.filters import FileFilter
from holdall_service.stored.entries import Entry, FileEntry

# An idle poll reads the head under three times a second.
_PAUSE_SECONDS = 0.34
_SCAN_ENTRIES = 2000


def check_cursor(session: Session, after: int) -> None:
    if after > session.head.sequence:
        raise Refusal(
            Code.CURSOR_AHEAD,
            f"The cursor {after} is past the last event, {session.head.sequence}. Take a new listing.",
        )


def matcher(files: FileFilter, *, other_types: bool) -> Callable[[Entry], bool]:
    def matches(entry: Entry) -> bool:
        if not isinstance(entry, FileEntry):
            return other_types
        # A purge names no type or size, and a reader with any filter may be showing the file.
        if entry.blob is None:
            return entry.change == "deleted" or files.accepts(name="", mime_type="", size=0)
        return files.accepts(name=entry.name, mime_type=entry.mime_type, size=entry.blob.size)

    return matches


def poll(
    session: Session, *, after: int, limit: int, matches: Callable[[Entry], bool], seconds: float
) -> EventPage[Event]:
    """The next matching events, as soon as there is one. The cursor passes over those that do not match."""
    check_cursor(session, after)
    deadline = time.monotonic() + seconds
    scan_deadline = deadline + 2
    found: list[Entry] = []
    while True:
        # The first read is no larger than the answer, since most polls have no filter.
        stride = limit
        while after < session.head.sequence and len(found) < limit and time.monotonic() < scan_deadline:
            for entry in session.log.entries(after, min(session.head.sequence, after + stride)):
                if matches(entry):
                    found.append(entry)
                after = entry.sequence
                if len(found) == limit:
                    break
            stride = _SCAN_ENTRIES
        left = deadline - time.monotonic()
        if found or left <= 0:
            break
        time.sleep(min(_PAUSE_SECONDS, left))
        session.refresh()
    head = session.head
    return EventPage[Event](
        events=[records.event(entry, session_id=head.session_id, sid=head.sid) for entry in found],
        next_cursor=after,
        has_more=head.sequence > after,
        timed_out=not found,
    )
