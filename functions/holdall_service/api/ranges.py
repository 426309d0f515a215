"""Responding with bytes that are in memory, or the range of them that was asked for."""

import re

from fastapi import Request, Response

_ONE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


def ranged(request: Request, data: bytes, headers: dict[str, str]) -> Response:
    """As S3 does, ignores a Range that is malformed or names several."""
    headers = {"Accept-Ranges": "bytes", **headers}
    asked = _ONE_RANGE.fullmatch(request.headers.get("Range", ""))
    if (
        not asked
        or asked.groups() == ("", "")
        or request.headers.get("If-Range") not in (None, headers["ETag"])
    ):
        return Response(data, headers=headers)
    first, last = asked.groups()
    if first and last and int(first) > int(last):
        return Response(data, headers=headers)
    start = int(first) if first else max(0, len(data) - int(last))
    stop = min(len(data), int(last) + 1) if first and last else len(data)
    if start >= stop:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{len(data)}"})
    return Response(
        data[start:stop], 206, headers | {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
    )
