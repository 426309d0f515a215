"""Handling a batch of stream or queue records, so that only the failed ones are retried."""

from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse

from holdall_service.telemetry import logger


def each_record(
    event: dict[str, Any], source: EventType, handle: Callable[[Any], object]
) -> PartialItemFailureResponse:
    def logged(record: Any) -> None:
        try:
            handle(record)
        except Exception:
            logger.exception("A record failed")
            raise

    processor = BatchProcessor(source, raise_on_entire_batch_failure=False)
    return process_partial_response(event, logged, processor)
