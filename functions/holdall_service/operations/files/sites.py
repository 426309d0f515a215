"""A shared folder, served as a site under a link that needs no header.

The link's ticket is a signed JWT, so sharing stores nothing. Its holder can read it, so it names the session
by its head's key, which is a hash, and not by its tenant and id.
"""

import jwt
from pydantic import BaseModel, ValidationError

from holdall_service.items import keys
from holdall_service.items.entries import FileEntry
from holdall_service.items.head import Head
from holdall_service.operations.files import paths, points
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.store.access import Caller, verified_claims
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.paths import normalized, unsafe_because
from holdall_service.protocol.sites import SITES_PATH, NewShare, Share
from holdall_service.protocol.tokens import ALGORITHM, Scope
from holdall_service.telemetry import logger

# Neither the tokens' audience nor that of a file's link, so none can stand in for another.
_AUDIENCE = "holdall-site"
_USUAL_SECONDS = 3600


class _Ticket(BaseModel):
    head: str
    folder: str
    at: int | None = None


def share(session: Session, caller: Caller, wanted: NewShare, *, api_url: str) -> Share:
    service, head = session.service, session.head
    expires_at = _expiry(service, caller, wanted.ttl_seconds)
    at = points.sequence_of(session, wanted.at)
    folder = paths.followed(session, wanted.folder, at)
    if (entry := paths.stat(session, folder, at)) and entry.form != "folder":
        raise Refusal(Code.PATH_CONFLICT, f"'{folder}' is a file. Share the folder that it is in.")
    if wanted.at is not None:
        Manifest(session, at).require_kept(folder)
    ticket = _Ticket(head=head.key.pk, folder=folder, at=None if wanted.at is None else at)
    claims = {"aud": _AUDIENCE, "exp": expires_at, **ticket.model_dump(exclude_none=True)}
    logger.info(
        "Shared a folder",
        audit="share",
        tenant=head.tenant,
        session_id=head.session_id,
        expires_at=expires_at,
    )
    signed = jwt.encode(claims, service.secret.current(), ALGORITHM)
    return Share(url=f"{api_url}{SITES_PATH}{signed}/", expires_at=expires_at)


def _expiry(service: Service, caller: Caller, seconds: int | None) -> int:
    longest = service.settings.max_share_seconds
    if seconds and seconds > longest:
        detail = f"A share may last {longest} seconds at most. The stack's MaxShareSeconds sets that."
        raise Refusal(Code.LIMIT_EXCEEDED, detail, limit="share_seconds")
    asked = service.now() + (seconds or min(_USUAL_SECONDS, longest))
    return int(asked if caller.may(Scope.ADMIN) else min(asked, caller.exp))


class Site:
    def __init__(self, service: Service, signed: str) -> None:
        try:
            self._ticket = _Ticket.model_validate(verified_claims(service, signed, audience=_AUDIENCE))
        except (jwt.InvalidTokenError, ValidationError):
            raise Refusal(
                Code.FORBIDDEN, "This link has expired or is not valid. Ask for a new one."
            ) from None
        head = service.tables.get(Head, keys.Key("catalog", self._ticket.head, keys.HEAD))
        if head is None or head.state == "deleted":
            raise Refusal(Code.SESSION_NOT_FOUND, "What this link shared has been deleted.")
        self.session = Session(service, head)

    def file(self, path: str) -> FileEntry | None:
        """The file at that path within the folder, through any links that stay in it."""
        session, folder = self.session, self._ticket.folder
        path = normalized(f"{folder}/{path}")
        if unsafe_because(path):
            return None
        at = points.sequence_of(session, self._ticket.at)
        path = paths.followed(session, path, at, within=folder)
        entry = paths.find(session, path, at)
        # Every version of every file also has a fixed path under attachments/, which is no part of a site.
        if not (entry and entry.listed and entry.relative_path == path):
            return None
        points.require_kept([entry])
        return entry
