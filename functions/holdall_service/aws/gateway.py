"""Posting to WebSocket connections, through API Gateway."""

from contextlib import suppress
from typing import Any

from botocore.config import Config

from holdall_service.aws.clients import Clients

# Short, so that a connection that hangs cannot outlast its sender's lease.
_CONFIG = Config(connect_timeout=1, read_timeout=2, retries={"mode": "standard", "total_max_attempts": 2})


class Gone(Exception):
    """The connection has closed, or has not finished opening."""


class Gateway:
    def __init__(self, clients: Clients, endpoint: str) -> None:
        self._clients = clients
        self._endpoint = endpoint

    @property
    def client(self) -> Any:
        return self._clients.get("apigatewaymanagementapi", endpoint=self._endpoint, config=_CONFIG)

    def send(self, connection_id: str, frame: bytes) -> None:
        try:
            self.client.post_to_connection(ConnectionId=connection_id, Data=frame)
        except self.client.exceptions.GoneException as error:
            raise Gone from error

    def close(self, connection_id: str) -> None:
        with suppress(self.client.exceptions.GoneException):
            self.client.delete_connection(ConnectionId=connection_id)
