"""Authentication and authorisation: whose token it is, and what it may access."""

from contextlib import suppress
from typing import Any

import jwt
from pydantic import BaseModel, Field, ValidationError, field_validator

from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.protocol.errors import Code, NoSuchSession, Refusal
from holdall_service.protocol.names import SESSION_ID
from holdall_service.protocol.tokens import ALGORITHM, AUDIENCE, NewToken, Scope, Token, claims
from holdall_service.telemetry import logger

_LATEST_EXPIRY = 1e11


class Caller(BaseModel):
    """A token's claims."""

    tenant: str = Field(min_length=1, max_length=256)
    scope: str
    # Only an absent claim means every session: a null from a backend's bug must not widen a token.
    session: str = Field("", min_length=1)
    exp: float = Field(allow_inf_nan=False)

    @field_validator("exp")
    @classmethod
    def _in_seconds(cls, exp: float) -> float:
        # `Date.now()` would make a token that lasts for millennia, and none can be revoked singly.
        if exp > _LATEST_EXPIRY:
            raise ValueError("give it in seconds, not milliseconds")
        return exp

    def may(self, scope: Scope) -> bool:
        return not {scope, Scope.ADMIN}.isdisjoint(self.scope.split())

    def require(self, *any_of: Scope) -> None:
        if not any(map(self.may, any_of)):
            scopes = " or ".join(f"'{each}'" for each in any_of)
            raise Refusal(Code.FORBIDDEN, f"This needs a token with the {scopes} scope.")

    def reaches(self, session_id: str) -> bool:
        return self.session in ("", session_id)

    def require_whole_tenant(self) -> None:
        if self.session:
            raise Refusal(Code.FORBIDDEN, "This needs a token that is not tied to one session.")


def authenticate(service: Service, token: str | None) -> Caller:
    if not token:
        raise Refusal(Code.UNAUTHORIZED, "No token was sent. Send 'Authorization: Bearer <token>'.")
    try:
        return Caller.model_validate(verified_claims(service, token, audience=AUDIENCE))
    except jwt.ExpiredSignatureError:
        raise token_expired() from None
    except jwt.InvalidTokenError as error:
        raise Refusal(Code.UNAUTHORIZED, f"The token is not valid: {error}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refusal(
            Code.UNAUTHORIZED, f"The token's '{problem['loc'][0]}' claim is not valid: {problem['msg']}."
        ) from None


def verified_claims(service: Service, token: str, *, audience: str) -> dict[str, Any]:
    for secret in service.secret.candidates(max_age=service.tunables.secret_recheck_seconds):
        with suppress(jwt.InvalidSignatureError):
            # Signing libraries add `iat` by themselves, and a backend's clock may run ahead of ours.
            return jwt.decode(token, secret, [ALGORITHM], audience=audience, options={"verify_iat": False})
    raise jwt.InvalidSignatureError("its signature is not this stack's")


def token_expired() -> Refusal:
    return Refusal(Code.TOKEN_EXPIRED, "The token has expired. Get a new one.")


def check_session_id(session_id: str) -> None:
    if not SESSION_ID.fullmatch(session_id):
        logger.warning("Refused a malformed session id", security=True, session_id=ascii(session_id[:200]))
        raise Refusal(Code.INVALID_SESSION_ID, "A session id is 1 to 128 letters, digits, '_' or '-'.")


def open_session(service: Service, caller: Caller, session_id: str, *any_of: Scope) -> Session:
    """The session, if the caller may do this to it. Another's session looks like one that does not exist."""
    check_session_id(session_id)
    caller.require(*any_of)
    if not caller.reaches(session_id):
        raise NoSuchSession(session_id)
    return Session.open(service, caller.tenant, session_id)


def mint(service: Service, caller: Caller, wanted: NewToken) -> Token:
    """A token that reaches no further, and lasts no longer, than the caller's."""
    caller.require(Scope.ADMIN)
    session_id = caller.session
    if wanted.session_id is not None:
        session_id = open_session(service, caller, wanted.session_id, Scope.ADMIN).head.session_id
    expires_at = int(min(service.now() + wanted.ttl_seconds, caller.exp))
    token_claims = claims(
        tenant=caller.tenant, scope=wanted.scope, expires_at=expires_at, session_id=session_id or None
    )
    logger.info(
        "Minted a token", audit="token", tenant=caller.tenant, session_id=session_id, scope=wanted.scope
    )
    return Token(token=jwt.encode(token_claims, service.secret.current(), ALGORITHM), expires_at=expires_at)
