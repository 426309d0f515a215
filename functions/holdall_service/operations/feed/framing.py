"""Turning events into WebSocket frames that fit the size limit, each starting at the last one's cursor."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from pydantic_core import to_json

from holdall_service.protocol import frames
from holdall_service.protocol.errors import Refusal
from holdall_service.protocol.events import Event
from holdall_service.protocol.limits import FRAME_BYTES

_ENVELOPE_BYTES = 400


class EventFrame(NamedTuple):
    data: bytes
    next_cursor: int


def frame(frame_type: str, data: object) -> bytes:
    return to_json({"type": frame_type, "data": data})


def error_frame(refusal: Refusal) -> bytes:
    return frame(frames.ERROR, {"message": refusal.problem.detail, "code": refusal.code})


def event_frames(session_id: str, events: Iterable[Event]) -> Iterator[EventFrame]:
    for frame_type, alike in groupby(events, frames.frame_type):
        for run in _runs_that_fit(alike):
            data = frames.EventRun(
                session_id=session_id, events=run, after=run[0].sequence - 1, next_cursor=run[-1].sequence
            )
            yield EventFrame(frame(frame_type, data), data.next_cursor)


def _runs_that_fit(events: Iterable[Event]) -> Iterator[list[Event]]:
    run: list[Event] = []
    size = _ENVELOPE_BYTES
    for event in events:
        event_size = len(to_json(event)) + 1
        if run and size + event_size > FRAME_BYTES:
            yield run
            run, size = [], _ENVELOPE_BYTES
        run.append(event)
        size += event_size
    yield run
