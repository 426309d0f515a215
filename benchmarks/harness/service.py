"""The service in a process of its own, with each invocation timed and on a link of its own."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import boto3

from benchmarks.harness.link import LINK_HEADER
from benchmarks.harness.runs import Invocation
from holdall_infra.local import Endpoint, LocalStack
from holdall_infra.local.functions import Context, Handler
from holdall_service.handlers import runtime
from holdall_service.operations.archives import archives
from holdall_service.operations.store.session import Session

_link: ContextVar[str] = ContextVar("link", default="service")


class ServiceProcess:
    def __init__(self, data_dir: Path, s3: Endpoint, dynamodb: Endpoint, clients_s3_url: str) -> None:
        self._running = ExitStack()
        self._dynamodb = dynamodb
        self._invocations: list[Invocation] = []
        environment = {"HOLDALL_PRESIGN_ENDPOINT": clients_s3_url}
        self._stack = self._running.enter_context(
            LocalStack(data_dir, s3=s3, dynamodb=dynamodb, environment=environment)
        )
        self._running.enter_context(self._stack.paused("schedule"))
        handlers = self._stack.functions.handlers
        handlers.update({name: self._measured(handler) for name, handler in handlers.items()})
        for client in (runtime.service().bucket.client, runtime.service().tables.client):
            client.meta.events.register("before-sign", _name_the_link)

    def connection(self) -> tuple[str, str]:
        return self._stack.url, self._stack.token

    def function_environment(self) -> dict[str, str]:
        """The environment for running a function in a new process. Stores its secret in MiniStack."""
        secrets = boto3.client("secretsmanager", endpoint_url=self._dynamodb.url)
        secrets.create_secret(Name=os.environ["HOLDALL_SECRET_ID"], SecretString=self._stack.secret)
        return dict(os.environ) | {"AWS_ENDPOINT_URL": self._dynamodb.url}

    def withhold_job(self, session_id: str) -> Any:
        """Requests an archive, and returns the worker's event instead of letting the worker run."""
        withheld = []
        with patch.dict(
            self._stack.functions.handlers, WorkerFunction=lambda event, _: withheld.append(event)
        ):
            archives.request(Session.open(runtime.service(), "local", session_id))
            self._stack.wait_idle()
        return withheld[0]

    def sweep(self) -> None:
        self._stack.invoke("SweepFunction", {})

    def take_invocations(self) -> list[Invocation]:
        """Waits for background work, then returns and forgets every invocation since the last call."""
        self._stack.wait_idle()
        taken, self._invocations = self._invocations, []
        return taken

    def stop(self) -> None:
        self._running.close()

    def _measured(self, handler: Handler) -> Handler:
        def invoke(event: Any, context: Context) -> Any:
            _link.set(context.aws_request_id)
            started = time.monotonic()
            try:
                return handler(event, context)
            finally:
                seconds = time.monotonic() - started
                self._invocations.append(
                    Invocation(context.function_name, seconds, context.memory_limit_in_mb)
                )

        return invoke


def _name_the_link(request: Any, **_: Any) -> None:
    del request.headers[LINK_HEADER]
    request.headers[LINK_HEADER] = _link.get()


class _Process(BaseManager):
    pass


_Process.register("ServiceProcess", ServiceProcess)


@contextmanager
def running_service(
    data_dir: Path, *, s3: Endpoint, dynamodb: Endpoint, clients_s3_url: str
) -> Iterator[ServiceProcess]:
    with _Process(ctx=multiprocessing.get_context("spawn")) as process:
        service = process.ServiceProcess(data_dir, s3, dynamodb, clients_s3_url)  # type: ignore[attr-defined]
        try:
            yield service
        finally:
            service.stop()
