"""Serving routes to API Gateway's HTTP API."""

import base64
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from aws_lambda_powertools.utilities.typing import LambdaContext
from mangum import Mangum

from holdall_service.api.app import build_app
from holdall_service.api.topics import routers
from holdall_service.handlers import runtime
from holdall_service.operations.store.service import Service
from holdall_service.telemetry import Handler, observed


def serving(topics_for: Callable[[str], tuple[str, ...]]) -> Handler[dict[str, Any]]:
    @lru_cache(maxsize=16)
    def adapter(service: Service, topics: tuple[str, ...]) -> Mangum:
        return Mangum(
            build_app(service, routers(topics)), lifespan="off", text_mime_types=["application/json"]
        )

    @observed
    def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        # API Gateway has already decoded the path, and Mangum decodes this field.
        event["requestContext"]["http"]["path"] = quote(event["rawPath"])
        response = adapter(runtime.service(), topics_for(event["rawPath"]))(event, context)  # type: ignore[arg-type]
        # Users' files go as base64, JSON ones too, since escapes can make text six times as long.
        if (
            "etag" in response.get("headers", {})
            and "body" in response
            and not response.get("isBase64Encoded")
        ):
            response |= {
                "body": base64.b64encode(response["body"].encode()).decode(),
                "isBase64Encoded": True,
            }
        return response

    return handler
