"""The sweep function, which runs every minute."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.handlers import runtime
from holdall_service.operations.background.sweep import sweep
from holdall_service.telemetry import observed

# Left for the batch that is under way when time runs out.
_MARGIN_SECONDS = 25


@observed
def handler(_: dict[str, Any], context: LambdaContext) -> None:
    sweep(runtime.service(), seconds=context.get_remaining_time_in_millis() / 1000 - _MARGIN_SECONDS)
