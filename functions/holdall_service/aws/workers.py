"""Starting the worker function, and reporting work that it gave up."""

import json
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from holdall_service.aws.clients import Clients, cause_of, is_throttle

# A share takes seconds. The caller gives a failed one to another worker.
_WAITING = Config(
    read_timeout=90, retries={"mode": "standard", "total_max_attempts": 1}, max_pool_connections=1000
)


class Throttled(Exception):
    """Lambda has no more instances to give."""


class WorkerFailed(Exception):
    """The worker raised, was killed, or did not respond."""


class Workers:
    def __init__(self, clients: Clients, *, function: str, failure_queue_url: str) -> None:
        self._clients = clients
        self._function = function
        self._failure_queue_url = failure_queue_url

    def start(self, payload: dict[str, Any]) -> None:
        self._clients.get("lambda").invoke(
            FunctionName=self._function, InvocationType="Event", Payload=json.dumps(payload)
        )

    def call(self, payload: dict[str, Any]) -> Any:
        """Runs a worker, and waits for its result."""
        client = self._clients.get("lambda", role="waiting", config=_WAITING)
        try:
            response = client.invoke(FunctionName=self._function, Payload=json.dumps(payload))
            result = json.load(response["Payload"])
        except (BotoCoreError, ClientError) as error:
            raise (Throttled if is_throttle(error) else WorkerFailed)(cause_of(error)) from error
        if "FunctionError" in response:
            raise WorkerFailed(result.get("errorType"))
        return result

    def report_failure(self, report: dict[str, Any]) -> None:
        self._clients.get("sqs").send_message(
            QueueUrl=self._failure_queue_url, MessageBody=json.dumps(report)
        )
