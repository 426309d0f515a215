"""Handing boto3's requests to stand-ins inside this process. No port gives unsigned access to them."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.handlers import BUILTIN_HANDLERS
from botocore.httpsession import URLLib3Session

from holdall_infra.local.calls import Call, Reply, StandIn
from holdall_infra.local.content import Content
from holdall_infra.template import REGION

# Nothing listens here, so a request that escaped the stand-ins would go nowhere.
INSIDE = "http://127.0.0.1:1"


class Endpoint(NamedTuple):
    """Another stand-in for S3 or DynamoDB, to use in moto's place."""

    url: str
    access_key: str
    secret_key: str


@contextmanager
def aws_environment(variables: Mapping[str, str], *, credentials: Endpoint) -> Iterator[None]:
    """The functions' environment, with nothing of the developer's own AWS settings or proxy."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "HOLDALL_"))}
    own = {
        "AWS_ACCESS_KEY_ID": credentials.access_key,
        "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ENDPOINT_URL": INSIDE,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with patch.dict(os.environ, {**kept, **own, **variables}, clear=True):
        yield


@contextmanager
def intercepted(stand_ins: Mapping[str, StandIn]) -> Iterator[None]:
    """Routes the requests of boto3 clients made in this block to the stand-ins, keyed by service id."""
    running = True

    def respond(event_name: str, request: AWSPreparedRequest, **_: Any) -> AWSResponse | None:
        if not request.url.startswith(f"{INSIDE}/"):
            return None
        if not running:
            raise RuntimeError("Local mode has stopped.")
        _event, service, operation = event_name.split(".")
        body: Any = request.body or b""
        body = body.read() if hasattr(body, "read") else body
        headers = {name: _text(value) for name, value in request.headers.items()}
        call = Call(
            operation,
            request.method,
            request.url,
            headers,
            body.encode() if type(body) is str else bytes(body),
        )
        reply = stand_ins[service](call)
        return AWSResponse(request.url, reply.status, reply.headers, _Body(reply.body))  # type: ignore[arg-type]

    hook: Any = ("before-send", respond)
    BUILTIN_HANDLERS.append(hook)
    try:
        yield
    finally:
        running = False
        BUILTIN_HANDLERS.remove(hook)


def forwarding_to(endpoint: Endpoint) -> StandIn:
    session = URLLib3Session(max_pool_connections=64)

    def forward(call: Call) -> Reply:
        url = endpoint.url + call.url.removeprefix(INSIDE)
        response = session.send(AWSPreparedRequest(call.method, url, dict(call.headers), call.body, False))  # type: ignore[arg-type]
        return Reply(response.status_code, dict(response.headers), response.content)

    return forward


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


class _Body:
    """The part of urllib3's response that botocore reads."""

    def __init__(self, body: bytes | Content) -> None:
        self._pieces = body.pieces() if isinstance(body, Content) else iter([body])
        self._piece = io.BytesIO()

    def read(self, size: int | None = None) -> bytes:
        if size is None:
            return self._piece.read() + b"".join(self._pieces)
        if not (data := self._piece.read(size)):
            self._piece = io.BytesIO(next(self._pieces, b""))
            data = self._piece.read(size)
        return data

    def stream(self) -> Iterator[bytes]:
        yield self.read()

    def close(self) -> None:
        self._pieces = iter(())
