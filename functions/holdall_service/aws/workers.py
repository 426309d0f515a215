"""Starting the worker function, and reporting work that it gave up."""

import json
from typing import Any

from holdall_service.aws.clients import Clients


class Workers:
    def __init__(self, clients: Clients, *, function: str, failure_queue_url: str) -> None:
        self._clients = clients
        self._function = function
        self._failure_queue_url = failure_queue_url

    def start(self, payload: dict[str, Any]) -> None:
        self._clients.get("lambda").invoke(
            FunctionName=self._function, InvocationType="Event", Payload=json.dumps(payload)
        )

    def report_failure(self, report: dict[str, Any]) -> None:
        self._clients.get("sqs").send_message(
            QueueUrl=self._failure_queue_url, MessageBody=json.dumps(report)
        )
