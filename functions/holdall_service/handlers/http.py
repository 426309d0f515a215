"""Serving routes to API Gateway's HTTP API."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from mangum import Mangum

from holdall_service.api.app import build_app
from holdall_service.api.topics import routers
from holdall_service.handlers import runtime
from holdall_service.operations.service import Service
from holdall_service.telemetry import Handler, observed


def serving(topics_for: Callable[[str], tuple[str, ...]]) -> Handler[dict[str, Any]]:
    @lru_cache(maxsize=16)
    def adapter(service: Service, topics: tuple[str, ...]) -> Mangum:
        # Files go as base64, since JSON's escapes can make text six times as long.
        return Mangum(
            build_app(service, routers(topics)), lifespan="off", text_mime_types=["application/json"]
        )

    @observed
    def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        return adapter(runtime.service(), topics_for(event["rawPath"]))(event, context)  # type: ignore[arg-type]

    return handler
