"""Serving routes to API Gateway's HTTP API."""

from functools import lru_cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from fastapi import APIRouter
from mangum import Mangum

from holdall_service.api.app import build_app
from holdall_service.handlers import runtime
from holdall_service.operations.service import Service
from holdall_service.telemetry import Handler, observed


def serving(*routers: APIRouter) -> Handler[dict[str, Any]]:
    @lru_cache(maxsize=1)
    def adapter(service: Service) -> Mangum:
        # Files go as base64, since JSON's escapes can make text six times as long.
        return Mangum(build_app(service, routers), lifespan="off", text_mime_types=["application/json"])

    @observed
    def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        return adapter(runtime.service())(event, context)  # type: ignore[arg-type]

    return handler
