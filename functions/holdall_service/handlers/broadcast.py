"""The broadcast function: triggered by the Events stream, it sends new events to sockets and EventBridge."""

import operator
from collections import defaultdict
from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.batch import EventType
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.aws.concurrency import in_parallel
from holdall_service.handlers import runtime
from holdall_service.handlers.batches import each_record
from holdall_service.items import keys
from holdall_service.operations.feed.broadcast import broadcast
from holdall_service.operations.feed.eventbridge import announce
from holdall_service.telemetry import observed


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> PartialItemFailureResponse:
    by_session = defaultdict(list)
    for record in event["Records"]:
        by_session[keys.sid_of(_key(record).pk)].append(record)

    def handle_session(sid: str) -> PartialItemFailureResponse:
        # One broadcast serves all of a session's records. If it fails, Lambda retries from the first.
        chunks = [key for key in map(_key, by_session[sid]) if key.pk == keys.log(sid).pk]
        steps = [partial(broadcast, runtime.service(), sid), partial(announce, runtime.service(), chunks)]
        first = {"Records": by_session[sid][:1]}
        return each_record(first, EventType.DynamoDBStreams, lambda _: in_parallel(operator.call, steps))

    responses = in_parallel(handle_session, list(by_session), workers=8)
    return {"batchItemFailures": [failure for each in responses for failure in each["batchItemFailures"]]}


def _key(record: dict[str, Any]) -> keys.Key:
    found = record["dynamodb"]["Keys"]
    return keys.Key("events", found["pk"]["S"], found["sk"]["S"])
