"""A session's workspace, by path."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from holdall_service.api.operations import TheWait
from holdall_service.api.requests import IdempotencyKey, ToChange, ToRead, ToReadOrChange
from holdall_service.api.responses import as_json, base_url
from holdall_service.api.router import topic
from holdall_service.operations.workspace import changes, editing, pulling
from holdall_service.protocol.files import Copy, Delete, Edited, LoosePath, Move
from holdall_service.protocol.workspaces import (
    BlockTable,
    Changed,
    Changes,
    Links,
    Located,
    Recovered,
    Snapshot,
    Unanswered,
    WantedLinks,
    WantedPaths,
    WorkspaceInfo,
)

router = topic("Workspaces")


@router.get("/sessions/{session_id}/workspace")
async def get_workspace(session: ToReadOrChange) -> WorkspaceInfo:
    return pulling.info(session)


@router.post("/sessions/{session_id}/workspace/changes", response_model=Changed)
async def change_workspace(
    session: ToChange,
    body: Changes,
    idempotency_key: IdempotencyKey = None,
    describe: Annotated[bool, Query(description="Fill `entries`.")] = False,
) -> Response:
    """Creates, updates and deletes files, all or none. A file that would stay the same makes no event."""
    return as_json(changes.apply(session, body, idempotency_key=idempotency_key, describe=describe))


@router.post("/sessions/{session_id}/workspace/move", response_model=Edited)
async def move_path(session: ToChange, wanted: Move, wait: TheWait) -> Response:
    return wait.answer(partial(editing.edit, session, wanted))


@router.post("/sessions/{session_id}/workspace/copy", response_model=Edited)
async def copy_path(session: ToChange, wanted: Copy, wait: TheWait) -> Response:
    """The source may be an upload too."""
    return wait.answer(partial(editing.edit, session, wanted))


@router.post("/sessions/{session_id}/workspace/delete", response_model=Edited)
async def delete_path(session: ToChange, wanted: Delete, wait: TheWait) -> Response:
    """Deletes a file, a link or a folder. Its versions stay in the history."""
    return wait.answer(partial(editing.edit, session, wanted))


@router.post("/sessions/{session_id}/workspace/recover")
async def recover_changes(session: ToChange, body: Unanswered) -> Recovered:
    """For a writer that was killed: what its request changed, and which of its uploads are left."""
    return changes.recover(session, body)


@router.get("/sessions/{session_id}/workspace/files", response_model=Snapshot)
async def get_snapshot(
    session: ToRead,
    since: Annotated[int | None, Query(ge=0, description="The cursor of the last snapshot applied.")] = None,
    links: Annotated[bool, Query(description="Also link to the objects, if they are few.")] = False,
) -> Response:
    """Every file and upload at one sequence, with where its bytes lie."""
    listed = pulling.snapshot(session, since=since)
    if links:
        listed.links = pulling.links_for(session, listed)
    # Plain tuples take a third of the time to serialise.
    rows = {"files": list(map(tuple, listed.files)), "entries": list(map(tuple, listed.entries))}
    return as_json(listed.model_copy(update=rows))


@router.post("/sessions/{session_id}/workspace/locate", response_model=Located)
async def locate_files(session: ToRead, wanted: WantedPaths) -> Response:
    """Where the bytes of some small files lie, so that a few ranges fetch them all."""
    return as_json(pulling.locate(session, wanted))


@router.post("/sessions/{session_id}/workspace/links")
async def link_objects(request: Request, session: ToRead, body: WantedLinks) -> Links:
    """Short-lived links to the objects that a snapshot names. Range works."""
    return pulling.links(session, body.objects, api_url=base_url(request))


@router.get("/sessions/{session_id}/workspace/base", response_model=BlockTable)
async def get_base(session: ToReadOrChange, path: LoosePath) -> Response:
    """The blocks of a path's last version, which a patch can copy and so need not send."""
    return as_json(pulling.table_at(session, path))


@router.get("/sessions/{session_id}/workspace/blocks", response_model=BlockTable)
async def get_blocks(
    session: ToRead, name: Annotated[str, Query(alias="object", pattern="^o[0-9a-f]{32}$")]
) -> Response:
    """The blocks of an object that a snapshot has `in_blocks`, and the packs that hold them."""
    return as_json(pulling.table_of(session, name[1:]))
