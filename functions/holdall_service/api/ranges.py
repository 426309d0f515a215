"""Responding with a small file's bytes, or the range of them that was asked for."""

import re

from fastapi import Request, Response

from holdall_service.items.entries import FileEntry
from holdall_service.operations.files import files, links
from holdall_service.operations.store.session import Session

_ONE_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


def headers_of(entry: FileEntry, *, download: bool) -> dict[str, str]:
    return {
        "Accept-Ranges": "bytes",
        "Content-Type": links.content_type(entry),
        "Content-Disposition": links.disposition(entry, download=download),
        "ETag": f'"{entry.content.sha256}"',
    }


def bytes_of(request: Request, session: Session, entry: FileEntry, *, download: bool) -> Response:
    return ranged(request, files.read(session, entry), headers_of(entry, download=download))


def ranged(request: Request, data: bytes, headers: dict[str, str]) -> Response:
    """As S3 does, ignores a Range that is malformed or names several."""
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
