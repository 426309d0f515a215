"""The secret that signs tokens, cached so that a request does not wait for Secrets Manager."""

from functools import cached_property

from aws_lambda_powertools.utilities.parameters import SecretsProvider

from holdall_service.aws.clients import Clients

_CACHE_SECONDS = 300


class SigningSecret:
    def __init__(self, clients: Clients, secret_id: str) -> None:
        self._clients = clients
        self._secret_id = secret_id

    @cached_property
    def _provider(self) -> SecretsProvider:
        return SecretsProvider(boto3_client=self._clients.get("secretsmanager"))

    def current(self) -> str:
        return str(self._provider.get(self._secret_id, max_age=_CACHE_SECONDS))
