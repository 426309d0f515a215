"""Google ADK's artifact service.

Each ADK session has a Holdall session, and each user has one more for their `user:` names.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from holdall import Holdall, Session

try:
    from google.adk.artifacts import artifact_util
    from google.adk.artifacts.base_artifact_service import ArtifactVersion, BaseArtifactService, ensure_part
    from google.adk.errors.input_validation_error import InputValidationError
    from google.genai.types import Blob, Part

    from holdall.integrations._adk_files import USER, ArtifactFile, digest, names_in
except ImportError as error:
    raise ImportError("Install Holdall's adk extra: pip install '.[adk]' in its folder.") from error

Result = TypeVar("Result")

_MOST_REFERENCES = 5
# What ADK saves when it rewinds a session to before an artifact existed.
_REWOUND = Part(inline_data=Blob(mime_type="application/octet-stream", data=b""))


class HoldallArtifactService(BaseArtifactService):
    """Any number of threads, event loops and processes may use it. `client` defaults to `Holdall()`."""

    def __init__(self, client: Holdall | None = None) -> None:
        # The blocking client, since the asyncio one is tied to a loop and `Runner.run` makes one each call.
        self.client = client or Holdall()
        # Not the loop's own few threads, which slow saves would take from the rest of the program.
        self._threads = ThreadPoolExecutor(32, "holdall-adk")
        self._turns = WeakValueDictionary[tuple[str, str], threading.Lock]()

    def session_for(self, *, app_name: str, user_id: str, session_id: str | None = None) -> Session:
        """Where an ADK session's artifacts are, or with no `session_id` the user's own. Makes no request.

        The ids of all of a user's sessions start with the id of the user's own.
        """
        owner = f"adk-{digest(_given(app_name, 'app_name'), _given(user_id, 'user_id'))}"
        if session_id is None:
            return self.client.session(owner)
        return self.client.session(f"{owner}-{digest(_given(session_id, 'session_id'))}")

    async def save_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        artifact: Part | dict[str, Any],
        session_id: str | None = None,
        custom_metadata: dict[str, Any] | None = None,
    ) -> int:
        file, part = self._file(app_name, user_id, session_id, filename), ensure_part(artifact)
        if part.inline_data is None and part.text is None:
            if part.file_data is None:
                raise InputValidationError("An artifact needs inline_data, text or file_data.")
            _referent(part, app_name, user_id, session_id, remaining=1)
        # Saves from one process take turns, so that they do not send their bytes only to conflict.
        turn = self._turns.setdefault((file.session.id, file.path), threading.Lock())

        def save() -> int:
            with turn:
                return file.save(part, custom_metadata or {})

        return await self._run(save)

    async def load_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        session_id: str | None = None,
        version: int | None = None,
    ) -> Part | None:
        remaining = _MOST_REFERENCES
        while part := await self._run(self._file(app_name, user_id, session_id, filename).load, version):
            if not (target := _referent(part, app_name, user_id, session_id, remaining=remaining)):
                break
            session_id, filename, version = target.session_id, target.filename, target.version
            remaining -= 1
        return None if part == _REWOUND else part

    async def list_artifact_keys(
        self, *, app_name: str, user_id: str, session_id: str | None = None
    ) -> list[str]:
        scopes = [
            self.session_for(app_name=app_name, user_id=user_id, session_id=each)
            for each in {None, session_id}
        ]
        listed = await asyncio.gather(*(self._run(names_in, each) for each in scopes))
        return sorted(set().union(*listed))

    async def delete_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> None:
        await self._run(self._file(app_name, user_id, session_id, filename).erase)

    async def list_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[int]:
        return await self._run(self._file(app_name, user_id, session_id, filename).numbers)

    async def list_artifact_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[ArtifactVersion]:
        return await self._run(self._file(app_name, user_id, session_id, filename).describe_all)

    async def get_artifact_version(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        session_id: str | None = None,
        version: int | None = None,
    ) -> ArtifactVersion | None:
        return await self._run(self._file(app_name, user_id, session_id, filename).describe, version)

    async def _run(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self._threads.submit(work, *arguments))

    def _file(self, app_name: str, user_id: str, session_id: str | None, name: str) -> ArtifactFile:
        if session_id is None or name.startswith(USER):
            session_id, name = None, USER + name.removeprefix(USER)
        session = self.session_for(app_name=app_name, user_id=user_id, session_id=session_id)
        return ArtifactFile(session, name, app_name=app_name, user_id=user_id, session_id=session_id)


def _given(value: str, field: str) -> str:
    # Everyone whose id is missing would share one set of artifacts.
    if not isinstance(value, str) or not value.strip():
        raise InputValidationError(f"{field} must be a string, and not blank.")
    return value


def _referent(
    part: Part, app_name: str, user_id: str, session_id: str | None, *, remaining: int
) -> artifact_util.ParsedArtifactUri | None:
    """The artifact that the part refers to, if any. ADK refuses one of another user or session."""
    if not (part.file_data and artifact_util.is_artifact_ref(part)):
        return None
    return artifact_util.resolve_artifact_reference(
        file_uri=part.file_data.file_uri or "",
        app_name=app_name,
        user_id=user_id,
        session_id=session_id,
        remaining_depth=remaining,
    )
