"""Searching a session's text files."""

from typing import Annotated

from fastapi import Query, Response

from holdall_service.api.requests import ToRead
from holdall_service.api.responses import as_json
from holdall_service.api.router import topic
from holdall_service.operations.files.search import search_page
from holdall_service.protocol.search import MatchPage, Search

router = topic("Files by path")


@router.get("/sessions/{session_id}/search", response_model=MatchPage)
async def search_files(session: ToRead, search: Annotated[Search, Query()]) -> Response:
    """The lines that hold the text, in workspace files and uploads. Links in the folder are not followed."""
    return as_json(search_page(session, search))
