"""The long-polls."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from holdall_service.api.requests import TheCaller, ToRead
from holdall_service.api.responses import as_json, continuation, longest_wait
from holdall_service.api.router import topic
from holdall_service.operations.feed import polling
from holdall_service.operations.store.access import Caller
from holdall_service.operations.store.session import Session
from holdall_service.protocol.events import ArtifactEvent, Event, EventPage
from holdall_service.protocol.filters import FileFilter
from holdall_service.protocol.names import split_commas

router = topic("Events")


class Poll(BaseModel):
    after: int = Field(0, ge=0)
    wait_seconds: float = Field(25, ge=0, le=60, description="Past 25, the wait goes on through a 307.")
    include_mime: list[str] = Field([], description="Comma-separated types or prefixes.")
    include_ext: list[str] = Field([], description="Comma-separated, with or without the dot.")
    max_size: int | None = Field(None, gt=0)
    limit: int = Field(25, ge=1, le=100)


@router.get("/sessions/{session_id}/artifact-events", response_model=EventPage[ArtifactEvent])
async def poll_file_events(
    request: Request, session: ToRead, caller: TheCaller, poll: Annotated[Poll, Query()]
) -> Response:
    """The file events after a cursor, as soon as there is one."""
    return _poll_response(request, session, caller, poll, other_types=False)


@router.get("/sessions/{session_id}/events", response_model=EventPage[Event])
async def poll_events(
    request: Request, session: ToRead, caller: TheCaller, poll: Annotated[Poll, Query()]
) -> Response:
    """The same log with every type of event. The filters apply to file events alone."""
    return _poll_response(request, session, caller, poll, other_types=True)


def _poll_response(
    request: Request, session: Session, caller: Caller, poll: Poll, *, other_types: bool
) -> Response:
    files = FileFilter(
        include_mime=split_commas(",".join(poll.include_mime)),
        include_ext=split_commas(",".join(poll.include_ext)),
        max_size=poll.max_size,
    )
    # A wait ends when its token does.
    wanted = max(0, min(poll.wait_seconds, caller.exp - session.service.now()))
    seconds = min(wanted, longest_wait(request))
    page = polling.poll(
        session,
        after=poll.after,
        limit=poll.limit,
        matches=polling.matcher(files, other_types=other_types),
        seconds=seconds,
    )
    if page.timed_out and wanted > seconds:
        return continuation(request, {"after": page.next_cursor, "wait_seconds": round(wanted - seconds, 3)})
    return as_json(page)
