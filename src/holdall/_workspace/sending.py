"""Sending a push's changes, so that the next push can recover if this one is killed.

Each request's idempotency key is written to the state before the request is sent. A large file is staged:
uploaded first, and then named by its upload id in a change.
"""

import asyncio
import secrets
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from holdall._disk.program import Captured
from holdall._errors import (
    Conflict,
    FileChanged,
    HoldallError,
    InvalidRequest,
    LimitExceeded,
    LocalFileError,
)
from holdall._http import Api
from holdall._progress import Meter, OnProgress
from holdall._uploads.sources import CapturedContent
from holdall._uploads.uploader import Uploader
from holdall._workspace.local import Local
from holdall._workspace.outgoing import Change, Outgoing
from holdall._workspace.reports import Skipped, unreadable
from holdall._workspace.state import Known, State
from holdall_service.protocol.attachments import Attachment
from holdall_service.protocol.workspaces import Changed, ChangeResult, LeftUpload, Recovered, Unanswered

Rewrite = Callable[[str, Captured], Outgoing | None]
"""Makes the change for a file that was read again. None if it should no longer be sent."""

_CHANGED = "it changed while it was being sent, and is left for the next push"


async def post(
    api: Api,
    route: str,
    changes: Sequence[Change],
    *,
    key: str | None = None,
    describe: bool = False,
    **fields: object,
) -> Changed:
    body = to_json({**fields, "changes": changes})
    return await api.post(f"{route}/changes", Changed, body, key=key, query={"describe": describe or None})


async def recover(api: Api, route: str, state: State) -> list[LeftUpload]:
    """Asks the service what a killed push's requests did, and records that in the state.

    Returns the uploads that the push left behind. Their keys stay in the state, so they can be found again.
    """
    left = []
    for key, intended in list(state.sending.items()):
        paths = [(record and Known(*record).kept_as) or path for path, record in intended.items()]
        found = await api.post(f"{route}/recover", Recovered, Unanswered(idempotency_key=key, paths=paths))
        updates = {} if found.changes is None else _state_updates(intended, found.changes)
        state.update(**updates, sending={key: {} if found.uploads else None})
        left += found.uploads
    return left


class Sender:
    """Sends one push. If a limit refuses large files, `refusal` keeps the error and the rest are sent."""

    def __init__(
        self,
        api: Api,
        route: str,
        uploader: Uploader,
        local: Local,
        *,
        node_id: str | None,
        progress: OnProgress | None,
    ) -> None:
        self.skipped: list[Skipped] = []
        self.refusal: LimitExceeded | None = None
        self.cursor = 0
        self.meter = Meter(0, progress)
        self._api = api
        self._route = route
        self._uploader = uploader
        self._local = local
        self._state = local.state
        self._node_id = node_id
        self._push_id = secrets.token_hex(8)
        self._sizes: set[int] = set()
        self._leftovers: list[LeftUpload] = []

    async def recover(self) -> None:
        self._leftovers = await recover(self._api, self._route, self._state)

    def expect(self, sizes: Sequence[int]) -> None:
        """Takes the sizes of the files that may be sent: for progress, and to keep uploads worth resuming."""
        self._sizes, self.meter.total = set(sizes), sum(sizes)

    async def finish(self) -> None:
        await self._cancel_leftovers(keeping=())
        self._state.update(sending=dict.fromkeys(self._state.sending))

    async def stage(self, batch: list[Outgoing], rewrite: Rewrite) -> list[Outgoing]:
        """Uploads the large files. One that changes during its upload is sent again from a private copy."""
        staged: dict[str, Outgoing] = {}
        large = [each for each in batch if each.large]
        async with self._uploader.unstaging_on_failure(_upload_ids(staged.values())):
            if changing := await self._stage(large, staged):
                copied = await asyncio.to_thread(self._copied, changing, rewrite)
                self.skipped += [Skipped(each.path, _CHANGED) for each in await self._stage(copied, staged)]
        return [staged.get(each.path, each) for each in batch if each.path in staged or not each.large]

    async def commit(self, batch: list[Outgoing]) -> list[ChangeResult]:
        if not batch:
            return []
        key, intended = str(uuid.uuid4()), {each.path: each.known for each in batch}
        self._state.update(sending={key: intended})
        changes = [each.change for each in batch]
        async with self._uploader.unstaging_on_failure(_upload_ids(batch)):
            try:
                mark = self._state.notes["conflict_mark"]
                changed = await post(
                    self._api,
                    self._route,
                    changes,
                    key=key,
                    node_id=self._node_id,
                    push_id=self._push_id,
                    conflict_mark=mark,
                )
            except (Conflict, InvalidRequest):
                self._state.update(sending={key: None})
                raise
        self._state.update(**_state_updates(intended, changed.changes), sending={key: None})
        self.meter.add(sum(each.get("size", 0) for each in changes))
        self.cursor = max(self.cursor, changed.cursor)
        return changed.changes

    async def _stage(self, large: list[Outgoing], staged: dict[str, Outgoing]) -> list[Outgoing]:
        """Adds the uploaded files to `staged`, and returns those that changed during their upload."""
        changing, failures = [], []
        for each, outcome in zip(large, await self._upload(large), strict=True):
            if isinstance(outcome, Attachment):
                staged[each.path] = each._replace(change=each.change | {"upload_id": outcome.attachment_id})
            elif isinstance(outcome, FileChanged):
                changing.append(each)
            elif isinstance(outcome, LocalFileError):
                self.skipped.append(Skipped(each.path, outcome.detail))
            elif isinstance(outcome, LimitExceeded):
                self.refusal = outcome
            else:
                failures.append(outcome)
        if failures:
            raise failures[0]
        return changing

    async def _upload(self, large: list[Outgoing]) -> Sequence[Attachment | HoldallError]:
        if not large:
            return []
        contents = [
            CapturedContent(self._local.reader, each.path, each.large) for each in large if each.large
        ]
        resumed = [self._take_leftover(each.captured.sha256) for each in contents]
        # A leftover upload of a file that has since changed would use up quota that the new bytes need.
        await self._cancel_leftovers(keeping=self._sizes - {each.size for each in contents})
        key = str(uuid.uuid4())
        self._state.update(sending={key: {}})
        try:
            return await self._uploader.stage(contents, resumed=resumed, key=key, meter=self.meter)
        except LimitExceeded as error:
            return [error] * len(large)

    def _copied(self, changing: list[Outgoing], rewrite: Rewrite) -> list[Outgoing]:
        again = []
        paths = [each.path for each in changing]
        for each, captured in zip(
            changing, self._local.reader.capture(paths, clock=0, as_copy=True), strict=True
        ):
            assert each.large
            if isinstance(captured, OSError):
                self.skipped.append(Skipped(each.path, unreadable(captured)))
            elif not captured.copy:
                # It is now small enough to travel inside the request, which may be full.
                self.skipped.append(Skipped(each.path, _CHANGED))
            elif rewritten := rewrite(each.path, captured):
                self.meter.total += captured.stamp.size - each.large.stamp.size
                again.append(rewritten)
        return again

    def _take_leftover(self, sha256: str) -> str | None:
        for each in self._leftovers:
            if each.sha256 == sha256:
                self._leftovers.remove(each)
                return each.upload_id
        return None

    async def _cancel_leftovers(self, *, keeping: Collection[int]) -> None:
        unwanted = [each.upload_id for each in self._leftovers if each.size not in keeping]
        self._leftovers = [each for each in self._leftovers if each.size in keeping]
        await self._uploader.unstage(unwanted)


def _upload_ids(changes: Iterable[Outgoing]) -> Iterator[str]:
    yield from (each.change["upload_id"] for each in changes if "upload_id" in each.change)


def _state_updates(intended: Mapping[str, Any], results: Sequence[ChangeResult]) -> dict[str, dict[str, Any]]:
    """The updates to the state's tables that follow from a request's results."""
    files: dict[str, Known | None] = {}
    conflicts = {}
    for (path, record), result in zip(intended.items(), results, strict=True):
        known = files[path] = record and Known(*record)
        if known and (result.kept_as or not result.conflict):
            known = files[path] = known._replace(base=result.version, kept_as=result.kept_as or known.kept_as)
        if result.conflict or (known and known.kept_as):
            conflicts[path] = (known and known.kept_as) or ""
    return {"files": files, "conflicts": conflicts}
