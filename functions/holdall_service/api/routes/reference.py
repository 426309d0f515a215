"""The interactive API reference."""

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)

# Swagger UI comes from a CDN and runs as this origin, so it must not find the workbench's token in its tab.
_FORGET_TOKEN = b"<script>sessionStorage.clear()</script>"


@router.get("/docs")
async def reference() -> Response:
    page = get_swagger_ui_html(openapi_url="openapi.json", title="Holdall API", swagger_favicon_url="data:,")
    return HTMLResponse(
        bytes(page.body).replace(b"<head>", b"<head>" + _FORGET_TOKEN, 1),
        headers={"Content-Security-Policy": "connect-src 'self'; frame-ancestors 'none'"},
    )
