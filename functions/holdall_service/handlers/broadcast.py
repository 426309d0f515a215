"""The broadcast function: the Events table's stream rings, and sockets get what is new."""

from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.batch import EventType
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.aws.concurrency import in_parallel
from holdall_service.handlers import runtime
from holdall_service.handlers.batches import each_record
from holdall_service.operations.broadcast import broadcast
from holdall_service.stored.keys import sid_of
from holdall_service.telemetry import observed


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> PartialItemFailureResponse:
    # One ring is enough for a session, and its first record is the one to come back if it fails.
    first_records = {_sid(record): record for record in reversed(event["Records"])}

    def answer(record: dict[str, Any]) -> PartialItemFailureResponse:
        ring = partial(broadcast, runtime.service(), _sid(record))
        return each_record({"Records": [record]}, EventType.DynamoDBStreams, lambda _: ring())

    answers = in_parallel(answer, list(first_records.values()), workers=8)
    return {"batchItemFailures": [failure for each in answers for failure in each["batchItemFailures"]]}


def _sid(record: dict[str, Any]) -> str:
    return sid_of(record["dynamodb"]["Keys"]["pk"]["S"])
