"""The worker function: one job, or one share of an archive, for each invocation."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.handlers import runtime
from holdall_service.items.keys import Key
from holdall_service.operations.archives.fan_out import run_share
from holdall_service.operations.background.job_kinds import run_job
from holdall_service.telemetry import observed


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> Any:
    if "share" in event:
        return run_share(runtime.service(), event["share"])
    run_job(runtime.service(), Key(*event["job"]))
    return None
