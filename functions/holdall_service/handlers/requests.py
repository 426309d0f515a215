"""The request function: the operator's systems ask through EventBridge to archive or close a session."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from holdall_service.handlers import runtime
from holdall_service.operations.archives import archives
from holdall_service.operations.lifecycle import closing
from holdall_service.operations.store.access import check_session_id
from holdall_service.operations.store.session import Session
from holdall_service.protocol.archives import NewArchive
from holdall_service.protocol.errors import NoSuchSession
from holdall_service.telemetry import logger, observed


class _Request(NewArchive):
    tenant: str
    session_id: str


@observed
def handler(event: dict[str, Any], _: LambdaContext) -> None:
    """A malformed request raises, and so ends in the failure queue."""
    request = _Request.model_validate(event["detail"])
    check_session_id(request.session_id)
    try:
        session = Session.open(runtime.service(), request.tenant, request.session_id)
        if event["detail-type"] == "close_requested":
            closing.close(session)
        else:
            archives.request(session, NewArchive(**request.model_dump(exclude={"tenant", "session_id"})))
    except NoSuchSession:
        logger.warning("A request named no session", tenant=request.tenant, session_id=request.session_id)
