"""The client, loaded when a command needs it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import holdall

# httpx would load its own command line, with Click, Rich and Pygments: a third of a command's time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


@contextmanager
def open_session(session_id: str) -> Iterator[holdall.Session]:
    with holdall.Holdall() as client:
        yield client.session(session_id)
