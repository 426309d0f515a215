"""Reading a session's files by path."""

import base64
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from holdall_service.api.ranges import bytes_of
from holdall_service.api.requests import At, ToRead
from holdall_service.api.responses import as_json, base_url, to_bucket
from holdall_service.api.router import topic
from holdall_service.operations.files import files, links, paths, points, views
from holdall_service.operations.history import timeline
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.files import EntryPage, LinkedEntry, LoosePath
from holdall_service.protocol.limits import MEMBER_BYTES
from holdall_service.protocol.points import Point

router = topic("Files by path")


class Reading(BaseModel):
    at: Point | None = None
    mode: Literal["stream", "meta"] = "stream"
    download: bool = Field(False, description="Make browsers save the file, not show it.")
    redirect: bool = Field(True, description="If false, the bytes are answered as 200 `{redirect_url}`.")
    follow: bool = Field(
        False, description="With `meta`: describe what a link leads to. Bytes always follow."
    )
    inline: bool = Field(False, description="With `meta`: fill `content`, for a file of up to 1 MiB.")
    deleted: bool = Field(False, description="With `meta`: describe a deleted path's last entry.")


class ReadingPath(Reading):
    path: LoosePath


@router.get("/sessions/{session_id}/files", response_model=EntryPage)
async def list_folder(
    session: ToRead,
    folder: LoosePath = "",
    recursive: bool = False,
    at: At = None,
    deleted: Annotated[bool, Query(description="List what is deleted instead, the latest first.")] = False,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    page: str | None = None,
) -> Response:
    """A folder's files, links and folders. Uploads are under `attachments/`."""
    list_page = timeline.deletions if deleted else paths.list_page
    return as_json(list_page(session, folder, at, recursive=recursive, limit=limit, page=page))


@router.head("/sessions/{session_id}/files/{path:path}", include_in_schema=False)
@router.get("/sessions/{session_id}/files/{path:path}", response_model=LinkedEntry)
async def read_path(
    request: Request, session: ToRead, path: LoosePath, reading: Annotated[Reading, Query()]
) -> Response:
    """The file's bytes, or with `mode=meta` its entry. Range and HEAD work."""
    return _answer(request, session, path, reading)


@router.head("/sessions/{session_id}/file", include_in_schema=False)
@router.get("/sessions/{session_id}/file", response_model=LinkedEntry)
async def read_any_path(
    request: Request, session: ToRead, reading: Annotated[ReadingPath, Query()]
) -> Response:
    """The same, for any name: API Gateway cuts a URL's path at a `?`, even an escaped one."""
    return _answer(request, session, reading.path, reading)


def _answer(request: Request, session: Session, path: str, reading: Reading) -> Response:
    at, is_meta = points.sequence_of(session, reading.at), reading.mode == "meta"
    if reading.follow or not is_meta:
        path = paths.followed(session, path, at)
    elif not paths.find(session, path, at, deleted=reading.deleted):
        [path] = paths.in_real_folders(session, [path], at)
    entry = paths.stat(session, path, at, deleted=is_meta and reading.deleted)
    if not is_meta:
        if entry is None or entry.form:
            raise Refusal(Code.PATH_CONFLICT, f"'{path}' is a folder, not a file.")
        if request.method == "HEAD" or (reading.redirect and entry.content.size <= MEMBER_BYTES):
            return bytes_of(request, session, entry, download=reading.download)
    if entry is None:
        return as_json(LinkedEntry(path=path, type="folder"))
    described = LinkedEntry(**vars(views.entry(entry)) | {"path": path})
    if entry.listed:
        described.url = links.link(session, entry, download=reading.download, api_url=base_url(request))
        described.blocks = views.blocks_of(entry)
        if not is_meta:
            return to_bucket(described.url, redirect=reading.redirect)
        if reading.inline and entry.content.size <= MEMBER_BYTES:
            described.content = base64.b64encode(files.read(session, entry)).decode()
    return as_json(described)
