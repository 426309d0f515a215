"""The client, loaded when a command needs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import holdall


@contextmanager
def open_session(session_id: str) -> Iterator[holdall.Session]:
    with holdall.Holdall() as client:
        yield client.session(session_id)
