"""Building responses: large JSON bodies, redirects, and errors, which all have one shape."""

from collections.abc import Mapping
from typing import Annotated
from urllib.parse import urlencode

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from holdall_service.protocol.attachments import Redirect
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.names import printable

_RESPONDING_SECONDS = 3
# Clients follow 20 redirects at most, and the last one may be to the bucket.
_MOST_HOPS = 18
Hop = Annotated[int, Query(ge=0, include_in_schema=False)]

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_CODES = {404: Code.NOT_FOUND, 405: Code.METHOD_NOT_ALLOWED}
_PROBLEMS_SHOWN = 20
_NOT_JSON = "Send a JSON body, with Content-Type: application/json"


def as_json(model: BaseModel) -> Response:
    """Skips FastAPI's second validation, which is slow for a large response."""
    return Response(model.model_dump_json(), media_type="application/json")


def base_url(request: Request) -> str:
    return str(request.base_url).rstrip("/")


def to_bucket(url: str, *, redirect: bool, status: int = 307) -> Response:
    return (
        RedirectResponse(url, status) if redirect else JSONResponse(Redirect(redirect_url=url).model_dump())
    )


def longest_wait(request: Request) -> float:
    """Less than usual if a commit, or Lambda's restart after a timeout, has used part of the invocation."""
    left: float = request.scope["aws.context"].get_remaining_time_in_millis() / 1000
    usual: float = request.app.state.service.tunables.longest_wait_seconds
    return max(0, min(usual, left - _RESPONDING_SECONDS))


def continuation(request: Request, changes: Mapping[str, object]) -> Response:
    """A 307 to the same route. It is relative, so it holds behind any domain or path prefix."""
    kept = [(name, value) for name, value in request.query_params.multi_items() if name not in changes]
    return RedirectResponse("?" + urlencode([*kept, *changes.items()]), 307)


def next_hop(request: Request, hop: int, changes: Mapping[str, object], *, busy_with: str) -> Response:
    if hop >= _MOST_HOPS:
        raise Refusal(Code.BUSY, f"{busy_with} Ask again.")
    return continuation(request, {**changes, "hop": hop + 1})


def refused(refusal: Refusal) -> Response:
    status = refusal.code.status
    return JSONResponse(refusal.body(), status, _HEADERS.get(status))


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def _refusal(request: Request, refusal: Refusal) -> Response:
        request.state.refusal = refusal.code
        return refused(refusal)

    @app.exception_handler(HTTPException)
    async def _routing(_: Request, error: HTTPException) -> Response:
        code = _CODES.get(error.status_code, Code.BAD_REQUEST)
        response = refused(
            Refusal(code, f"{printable(error.detail).rstrip('.')}. The routes are listed at /docs.")
        )
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def _parameters(request: Request, error: RequestValidationError) -> Response:
        is_json = "json" in request.headers.get("Content-Type", "")
        # FastAPI's own response repeats the input, which may be huge or not be valid JSON text.
        detail = [
            {
                "loc": [printable(step[:200]) if isinstance(step, str) else step for step in each["loc"]],
                "msg": _NOT_JSON if each["loc"] == ("body",) and not is_json else printable(each["msg"]),
                "type": each["type"],
            }
            for each in error.errors()[:_PROBLEMS_SHOWN]
        ]
        return JSONResponse(
            {"detail": detail, "code": Code.INVALID_PARAMETERS}, Code.INVALID_PARAMETERS.status
        )
