"""The ingest function: the bucket's Object Created events, after a delay in a queue."""

from typing import Any
from urllib.parse import unquote_plus

from aws_lambda_powertools.utilities.batch import EventType
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.handlers import runtime
from holdall_service.handlers.batches import each_record
from holdall_service.items.keys import OBJECTS, PARTS
from holdall_service.operations.uploads.ingest import object_arrived, part_arrived
from holdall_service.telemetry import observed


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> PartialItemFailureResponse:
    return each_record(event, EventType.SQS, _handle)


def _handle(message: SQSRecord) -> None:
    # S3's test message has no records.
    for record in message.json_body.get("Records", []):
        key = unquote_plus(record["s3"]["object"]["key"])
        if key.startswith(f"{OBJECTS}/"):
            object_arrived(runtime.service(), key)
        elif key.startswith(f"{PARTS}/"):
            part_arrived(runtime.service(), key)
