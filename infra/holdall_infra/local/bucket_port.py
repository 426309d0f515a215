"""The bucket as browsers and clients reach it: presigned requests only, under the template's CORS rules."""

import asyncio
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from holdall_infra.local.calls import Call, StandIn
from holdall_infra.local.cloud import INSIDE, Endpoint
from holdall_infra.local.content import Content
from holdall_infra.local.signatures import Denied, check_presigned
from holdall_infra.template import Properties

_PASSED_ON = ("range", "if-match", "if-none-match")


class BucketPort:
    def __init__(self, bucket: StandIn, declared: Properties, credentials: Endpoint) -> None:
        self._bucket = bucket
        self._rules = declared["CorsConfiguration"]["CorsRules"]
        self._credentials = credentials

    async def answer(self, request: Request) -> Response:
        if request.method == "OPTIONS":
            allowed = self._cors(request, request.headers.get("access-control-request-method", ""))
            return Response(status_code=200 if allowed else 403, headers=allowed)
        try:
            check_presigned(request, self._credentials)
            response = await self._forward(request)
        except Denied as denied:
            error = f"<Error><Code>{denied.code}</Code><Message>{denied.message}</Message></Error>"
            response = Response(error, denied.status, media_type="application/xml")
        response.headers.update(self._cors(request, request.method))
        return response

    async def _forward(self, request: Request) -> Response:
        is_object = request.method == "PUT" and "uploadId" not in request.query_params
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        # moto gives 403 for a missing object if the query is signed, so forward it as the bucket's owner.
        headers["Authorization"] = "checked"
        unsigned = [each for each in request.query_params.multi_items() if not each[0].startswith("X-Amz-")]
        url = f"{INSIDE}{request.scope['raw_path'].decode()}?{urlencode(unsigned)}"
        # A body that is cut short raises here, so nothing of it is stored.
        call = Call("PutObject" if is_object else "", request.method, url, headers, await request.body())
        status, found, body = await asyncio.to_thread(self._bucket, call)
        response_headers = {
            name: value for name, value in found.items() if name not in ("date", "server", "content-length")
        }
        if isinstance(body, Content):
            return StreamingResponse(
                body.pieces(), status, response_headers | {"content-length": str(len(body))}
            )
        return Response(body, status, response_headers)

    def _cors(self, request: Request, method: str) -> dict[str, str]:
        origin = request.headers.get("origin")
        for rule in self._rules:
            if origin and method in rule["AllowedMethods"] and {origin, "*"} & set(rule["AllowedOrigins"]):
                return {
                    "Access-Control-Allow-Origin": "*" if "*" in rule["AllowedOrigins"] else origin,
                    "Access-Control-Allow-Methods": ", ".join(rule["AllowedMethods"]),
                    "Access-Control-Allow-Headers": request.headers.get("access-control-request-headers", ""),
                    "Access-Control-Expose-Headers": ", ".join(rule.get("ExposedHeaders", [])),
                    "Access-Control-Max-Age": str(rule["MaxAge"]),
                    "Vary": "Origin",
                }
        return {}
