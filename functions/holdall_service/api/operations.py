"""Answering a request whose operation may take longer than one request can."""

import secrets
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel

from holdall_service.api.requests import IdempotencyKey
from holdall_service.api.responses import Hop, as_json, longest_wait, next_hop
from holdall_service.operations.store.operation import StillRunning, Waiting


class Wait:
    """Redirects to the same request until the work is done. The redirect carries a key if none was sent."""

    def __init__(self, request: Request, waiting: Waiting, *, hop: int, carried: dict[str, str]) -> None:
        self.waiting = waiting
        self._request = request
        self._hop = hop
        self._carried = carried

    def answer(self, work: Callable[[Waiting], BaseModel], *, status: int = 200) -> Response:
        try:
            response = as_json(work(self.waiting))
        except StillRunning:
            return next_hop(
                self._request, self._hop, self._carried, busy_with="The work goes on, under this key."
            )
        response.status_code = status
        return response


async def _wait(
    request: Request,
    idempotency_key: IdempotencyKey = None,
    key: Annotated[str | None, Query(max_length=255, include_in_schema=False)] = None,
    hop: Hop = 0,
) -> Wait:
    chosen = idempotency_key or key or secrets.token_hex(16)
    carried = {} if idempotency_key else {"key": chosen}
    return Wait(request, Waiting(chosen, longest_wait(request)), hop=hop, carried=carried)


TheWait = Annotated[Wait, Depends(_wait)]
