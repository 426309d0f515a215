"""The secret that signs tokens, and the one before it, so that a rotation cuts off no live token."""

import math
import time
from collections.abc import Iterator

from botocore.exceptions import ClientError

from holdall_service.aws.clients import Clients, error_code

_CURRENT, _PREVIOUS = "AWSCURRENT", "AWSPREVIOUS"
CACHE_SECONDS = 300.0


class SigningSecret:
    def __init__(self, clients: Clients, secret_id: str) -> None:
        self._clients = clients
        self._secret_id = secret_id
        self._fetched: dict[str, tuple[float, str]] = {}

    def current(self) -> str:
        return self._get(_CURRENT, max_age=CACHE_SECONDS)

    def candidates(self, *, max_age: float) -> Iterator[str]:
        """Most likely first. A backend may sign with a new secret before this instance has seen it."""
        yield self.current()
        for stage in (_CURRENT, _PREVIOUS):
            if secret := self._get(stage, max_age=max_age):
                yield secret

    def _get(self, stage: str, *, max_age: float) -> str:
        if stage not in self._fetched or time.monotonic() - self._fetched[stage][0] >= max_age:
            secret, before = self._fetch(stage), self._fetched.get(stage)
            if stage == _CURRENT and before and before[1] != secret:
                self._fetched[_PREVIOUS] = -math.inf, ""
            self._fetched[stage] = time.monotonic(), secret
        return self._fetched[stage][1]

    def _fetch(self, stage: str) -> str:
        try:
            response = self._clients.get("secretsmanager").get_secret_value(
                SecretId=self._secret_id, VersionStage=stage
            )
        except ClientError as error:
            if stage == _PREVIOUS and error_code(error) == "ResourceNotFoundException":
                return ""
            raise
        return str(response["SecretString"])
