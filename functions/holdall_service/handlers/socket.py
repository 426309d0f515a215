"""The WebSocket function: connects, disconnects and incoming frames."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.handlers import runtime
from holdall_service.operations.feed import sockets
from holdall_service.operations.store.failures import refusal_for
from holdall_service.telemetry import logger, observed


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    service = runtime.service()
    connection_id = event["requestContext"]["connectionId"]
    query = event.get("queryStringParameters") or {}
    try:
        match event["requestContext"]["eventType"]:
            case "CONNECT":
                sockets.connect(
                    service,
                    connection_id,
                    token=query.get("token"),
                    session_id=query.get("session_id", ""),
                    after=query.get("after"),
                )
            case "DISCONNECT":
                sockets.disconnect(service, connection_id)
            case _:
                sockets.receive(service, connection_id, event.get("body") or "")
    except Exception as error:
        refusal = refusal_for(error)
        logger.info("Refused a socket", audit="refusal", code=refusal.code)
        return {"statusCode": refusal.code.status, "body": refusal.problem.model_dump_json()}
    return {"statusCode": 200}
