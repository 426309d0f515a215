"""One request to AWS and its response. A stand-in is a function that plays an AWS service in local mode."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from moto.core.request import Request
from werkzeug.exceptions import HTTPException

from holdall_infra.local.content import Content


class Call(NamedTuple):
    operation: str
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str] = {}
    body: bytes | Content = b""


StandIn = Callable[[Call], Reply]


def json_reply(body: Any, status: int = 200) -> Reply:
    return Reply(status, {"content-type": "application/json"}, json.dumps(body).encode())


def ask_moto(dispatch: Callable[..., Any], call: Call) -> Reply:
    request = Request.from_primitives(call.method, call.url, dict(call.headers), call.body)
    try:
        status, headers, body = dispatch(request, request.raw_url, request.headers)
    except HTTPException as error:
        status, headers, body = error.code, dict(error.get_headers()), error.get_body()
    texts = {name.lower(): str(value) for name, value in headers.items() if name != "status"}
    return Reply(status, texts, body.encode() if isinstance(body, str) else body or b"")
