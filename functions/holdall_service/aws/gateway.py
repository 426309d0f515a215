"""Posting to WebSocket connections, through API Gateway."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from botocore.config import Config
from botocore.exceptions import ClientError

from holdall_service.aws.clients import Clients, error_code

# Short, so that a connection that hangs cannot outlast its sender's lease.
_CONFIG = Config(connect_timeout=1, read_timeout=2, retries={"mode": "standard", "total_max_attempts": 2})


class Gone(Exception):
    """The connection has closed, or has not finished opening."""


@contextmanager
def _raising_gone() -> Iterator[None]:
    # Matched by error code: botocore builds exception classes lazily, so two threads can get different ones.
    try:
        yield
    except ClientError as error:
        if error_code(error) == "GoneException":
            raise Gone from error
        raise


class Gateway:
    def __init__(self, clients: Clients, endpoint: str) -> None:
        self._clients = clients
        self._endpoint = endpoint

    @property
    def client(self) -> Any:
        return self._clients.get("apigatewaymanagementapi", endpoint=self._endpoint, config=_CONFIG)

    def send(self, connection_id: str, frame: bytes) -> None:
        with _raising_gone():
            self.client.post_to_connection(ConnectionId=connection_id, Data=frame)

    def close(self, connection_id: str) -> None:
        with suppress(Gone), _raising_gone():
            self.client.delete_connection(ConnectionId=connection_id)
