"""Fitting a large JSON response into Lambda's limit: by gzip if accepted, or by a redirect to the bucket."""

import json
import re

from fastapi import Request, Response
from isal import isal_zlib
from pydantic import TypeAdapter, ValidationError

from holdall_service.api.responses import to_bucket
from holdall_service.operations.files.response_copies import spill
from holdall_service.operations.store.session import Session
from holdall_service.protocol.limits import KIB

# Lambda's 6 MB counts the body as a JSON string: text with its escapes, and other bytes as base64.
_LAMBDA_BYTES = 5_900_000
_WORTH_COMPRESSING_BYTES = 64 * KIB
_TAKES_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:,|$|;\s*q=(?:1|0\.0*[1-9]))", re.IGNORECASE)
_GZIP_FORMAT = 16 + isal_zlib.MAX_WBITS


def fit_for_lambda(request: Request, response: Response, session: Session) -> Response:
    body, headers = bytes(response.body), response.headers
    # A user's own file has an ETag. Leave it alone: it is 1 MiB at most, and ranges count unzipped bytes.
    is_ours = headers.get("Content-Type") == "application/json" and "ETag" not in headers
    if not is_ours or len(body) < _WORTH_COMPRESSING_BYTES:
        return response
    if _TAKES_GZIP.search(request.headers.get("Accept-Encoding", "")):
        body, encoding = isal_zlib.compress(body, 2, _GZIP_FORMAT), "gzip"
        if len(body) * 4 / 3 < _LAMBDA_BYTES:
            return Response(body, response.status_code, {"Content-Encoding": encoding}, "application/json")
    else:
        encoding = "identity"
        if _fits_as_text(body):
            return response
    return to_bucket(spill(session, body, encoding=encoding), redirect=_may_redirect(request), status=303)


def _fits_as_text(body: bytes) -> bool:
    # Escaping turns one byte into six at most, so most responses need no exact count.
    if len(body) * 6 < _LAMBDA_BYTES:
        return True
    return len(body) < _LAMBDA_BYTES and len(json.dumps(body.decode())) < _LAMBDA_BYTES


def _may_redirect(request: Request) -> bool:
    try:
        return TypeAdapter(bool).validate_python(request.query_params.get("redirect", True))
    except ValidationError:
        return True
