"""The interactive API reference."""

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def reference() -> Response:
    page = get_swagger_ui_html(openapi_url="openapi.json", title="Holdall API", swagger_favicon_url="data:,")
    page.headers["Content-Security-Policy"] = "connect-src 'self'; frame-ancestors 'none'"
    return page
