"""Reading and purging a session's files."""

from typing import Annotated, Literal

from fastapi import Query, Response

from holdall_service.api.requests import MayRedirect, ToRead, ToUploadTo
from holdall_service.api.responses import to_bucket
from holdall_service.api.router import topic
from holdall_service.operations import files, purge
from holdall_service.protocol.attachments import Listing, Meta, Versions

router = topic("Files")

_DEFAULT_PAGE = 1000


@router.get("/uploads/{session_id}")
async def list_files(
    session: ToRead,
    limit: Annotated[int | None, Query(ge=1, le=10_000, description="Absent: every file.")] = None,
    page: Annotated[str | None, Query(pattern=r"^[0-9]{1,12}\.[0-9]{1,12}$")] = None,
) -> Listing:
    if limit is None and page is None:
        return files.listing(session)
    return files.listing_page(session, limit=limit or _DEFAULT_PAGE, page=page)


@router.get("/sessions/{session_id}/artifacts/{attachment_id}", response_model=Meta)
async def get_file(
    session: ToRead,
    attachment_id: str,
    mode: Literal["meta", "stream"] = "meta",
    version: Annotated[int | None, Query(ge=1, description="Absent: the latest.")] = None,
    download: Annotated[bool, Query(description="Make browsers save the file, not show it.")] = False,
    inline: Annotated[bool, Query(description="Fill `data_uri`, for a file of up to 20 MiB.")] = True,
    redirect: MayRedirect = True,
) -> Meta | Response:
    """The file's details, or with `mode=stream` its bytes."""
    entry = files.require_version(session, attachment_id, version)
    if mode == "meta":
        return files.meta(session, entry, inline=inline, download=download)
    return to_bucket(files.link(session, entry, download=download), redirect=redirect)


@router.get("/sessions/{session_id}/artifacts/{attachment_id}/versions")
async def list_versions(session: ToRead, attachment_id: str) -> Versions:
    return files.versions(session, attachment_id)


@router.delete("/sessions/{session_id}/artifacts/{attachment_id}", status_code=204)
async def purge_file(session: ToUploadTo, attachment_id: str) -> None:
    """Erases every version. Its events stay, without names or hashes."""
    purge.purge(session, attachment_id)
