"""Checking a presigned request as S3 does. Stock moto checks nothing."""

import hmac
import time
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from botocore.auth import S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from starlette.requests import Request

from holdall_infra.local.cloud import Endpoint
from holdall_infra.template import REGION


class Denied(Exception):
    def __init__(self, code: str, message: str, status: int = 403) -> None:
        self.code, self.message, self.status = code, message, status


def check_presigned(request: Request, credentials: Endpoint) -> None:
    query = request.query_params
    try:
        signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
        expires_at = signed_at + int(query["X-Amz-Expires"])
        signed_headers, signature = query["X-Amz-SignedHeaders"].split(";"), query["X-Amz-Signature"]
    except (KeyError, ValueError):
        raise Denied("AccessDenied", "Only presigned requests are allowed.") from None
    if "authorization" in request.headers:
        raise Denied("InvalidArgument", "Only one auth mechanism allowed.", 400)
    if not hmac.compare_digest(signature.encode(), _signature(request, signed_headers, credentials).encode()):
        raise Denied("SignatureDoesNotMatch", "The request is not the one that was signed.")
    if any(name.startswith("x-amz-") and name not in signed_headers for name in request.headers):
        raise Denied("AccessDenied", "There were headers present in the request which were not signed.")
    if time.time() > expires_at:
        raise Denied("AccessDenied", "Request has expired")


def _signature(request: Request, signed_headers: list[str], credentials: Endpoint) -> str:
    parameters = [each for each in request.query_params.multi_items() if each[0] != "X-Amz-Signature"]
    path = request.scope["raw_path"].decode("latin-1")
    url = f"http://{request.headers['host']}{path}?{urlencode(parameters, quote_via=quote)}"
    signed = AWSRequest(request.method, url, {name: request.headers.get(name, "") for name in signed_headers})
    signed.context["timestamp"] = request.query_params["X-Amz-Date"]
    signer = S3SigV4QueryAuth(Credentials(credentials.access_key, credentials.secret_key), "s3", REGION)
    return str(signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed))
