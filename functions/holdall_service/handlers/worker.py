"""The worker function: one job for each invocation."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.handlers import runtime
from holdall_service.operations.tasks import run_job
from holdall_service.stored.keys import Key
from holdall_service.telemetry import observed


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> None:
    run_job(runtime.service(), Key(*event["job"]))
