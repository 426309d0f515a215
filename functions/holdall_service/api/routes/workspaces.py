"""A session's workspace, by path."""

from fastapi import Response

from holdall_service.api.requests import IdempotencyKey, ToChange, ToRead, ToReadOrChange
from holdall_service.api.responses import as_json
from holdall_service.api.router import topic
from holdall_service.operations.workspace import changes, pulling
from holdall_service.protocol.workspaces import (
    Changed,
    Changes,
    Links,
    Recovered,
    Snapshot,
    Unanswered,
    WantedLinks,
    WorkspaceInfo,
)

router = topic("Workspaces")


@router.get("/sessions/{session_id}/workspace")
async def get_workspace(session: ToReadOrChange) -> WorkspaceInfo:
    return pulling.info(session)


@router.post("/sessions/{session_id}/workspace/changes")
async def change_workspace(
    session: ToChange, body: Changes, idempotency_key: IdempotencyKey = None
) -> Changed:
    """Creates, updates and deletes files, all or none. A file that would stay the same makes no event."""
    return changes.apply(session, body, idempotency_key=idempotency_key)


@router.post("/sessions/{session_id}/workspace/recover")
async def recover_changes(session: ToChange, body: Unanswered) -> Recovered:
    """For a writer that was killed: what its request changed, and which of its uploads are left."""
    return changes.recover(session, body)


@router.get("/sessions/{session_id}/workspace/files", response_model=Snapshot)
async def get_snapshot(session: ToRead) -> Response:
    """Every file and upload at one sequence, with where its bytes lie."""
    return as_json(pulling.snapshot(session))


@router.post("/sessions/{session_id}/workspace/links")
async def link_objects(session: ToRead, body: WantedLinks) -> Links:
    """Short-lived links to the objects that a snapshot names. Range works."""
    return pulling.links(session, body.objects)
