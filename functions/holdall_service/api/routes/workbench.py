"""The workbench page, and the browser library that it is built on. Nothing is read until it is asked for."""

import hashlib
import json
import secrets
from functools import cache
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from fastapi import APIRouter, Response

from holdall_service.api.requests import TheService
from holdall_service.operations.store.service import Service
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.skip_list import skip_list

router = APIRouter(include_in_schema=False)

_WEB = Path(__file__).parents[2] / "web"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FOREVER = "public, max-age=31536000, immutable"


@router.get("/")
async def workbench(service: TheService) -> Response:
    nonce = secrets.token_urlsafe(18)
    page = Template((_WEB / "workbench" / "index.html").read_text("utf-8"))
    return Response(
        page.substitute(assets=f"web/{_revision()}", nonce=nonce),
        media_type="text/html",
        headers={
            "Content-Security-Policy": _policy(service, nonce),
            "Cross-Origin-Opener-Policy": "same-origin",
        },
    )


@router.get("/web/{revision}/{name:path}")
async def workbench_asset(revision: str, name: str) -> Response:
    """The URL holds a hash of the assets, so a browser fetches each file once for each release."""
    if name not in _assets():
        raise Refusal(Code.NOT_FOUND, "The workbench has no such file.")
    return Response(
        _assets()[name],
        media_type=_TYPES[Path(name).suffix],
        headers={
            "Cache-Control": _FOREVER if revision == _revision() else "no-store",
            # A web worker obeys its own file's policy, and the one that hashes imports a module.
            "Content-Security-Policy": "default-src 'none'; script-src 'self'",
        },
    )


def _policy(service: Service, nonce: str) -> str:
    bucket = _origin(service.presigner.get("any", content_type="text/plain", disposition="inline"))
    return "; ".join(
        [
            "default-src 'none'",
            # Not 'self', since this origin also serves users' small files.
            f"script-src 'nonce-{nonce}'",
            f"style-src 'nonce-{nonce}'",
            "worker-src 'self'",
            f"connect-src 'self' {_origin(service.settings.socket_url)} {bucket}",
            f"img-src 'self' blob: data: {bucket}",
            f"media-src 'self' {bucket}",
            f"frame-src blob: {bucket}",
            "base-uri 'none'",
            "form-action 'none'",
            "frame-ancestors 'none'",
        ]
    )


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


@cache
def _assets() -> dict[str, bytes]:
    found = sorted(path for folder in ("client", "workbench") for path in (_WEB / folder).iterdir())
    files = {path.relative_to(_WEB).as_posix(): path.read_bytes() for path in found if path.suffix in _TYPES}
    # As a module, so that it loads with the page, and dropped files never wait for it.
    return files | {"workbench/skip-list.js": f"export default {json.dumps(skip_list())};".encode()}


@cache
def _revision() -> str:
    return hashlib.blake2s(b"\0".join(_assets().values()), digest_size=6).hexdigest()
