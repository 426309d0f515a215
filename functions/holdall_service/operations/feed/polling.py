"""Long-polling a session's log."""

import time
from collections.abc import Callable

from holdall_service.operations.files import views
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.events import ArtifactEvent, Event, EventPage
from holdall_service.protocol.filters import FileFilter

_SCAN_ENTRIES = 2000


def check_cursor(session: Session, after: int) -> None:
    if after > session.head.sequence:
        raise Refusal(
            Code.CURSOR_AHEAD,
            f"The cursor {after} is past the last event, {session.head.sequence}. Take a new listing.",
        )


def matcher(files: FileFilter, *, other_types: bool) -> Callable[[Event], bool]:
    return lambda event: files.shows(event) if isinstance(event, ArtifactEvent) else other_types


def poll(
    session: Session, *, after: int, limit: int, matches: Callable[[Event], bool], seconds: float
) -> EventPage[Event]:
    """The next matching events, as soon as there is one. The cursor passes over those that do not match."""
    check_cursor(session, after)
    deadline = time.monotonic() + seconds
    scan_deadline = deadline + 2
    found: list[Event] = []
    while True:
        # The first read is no larger than the response, since most polls have no filter.
        stride = limit
        while after < session.head.sequence and len(found) < limit and time.monotonic() < scan_deadline:
            for entry in session.log.entries(after, min(session.head.sequence, after + stride)):
                if matches(
                    event := views.event(entry, session_id=session.head.session_id, sid=session.head.sid)
                ):
                    found.append(event)
                after = entry.sequence
                if len(found) == limit:
                    break
            stride = _SCAN_ENTRIES
        left = deadline - time.monotonic()
        if found or left <= 0:
            break
        time.sleep(min(session.service.tunables.poll_pause_seconds, left))
        session.refresh()
    return EventPage[Event](
        events=found,
        next_cursor=after,
        has_more=session.head.sequence > after,
        timed_out=not found,
    )
