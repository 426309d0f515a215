"""Sending a folder's changes, so that its state can always find out what became of them."""

import asyncio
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
"""Makes the change for a file that was captured again, unless it is no longer to go."""

_CHANGED = "it changed while it was being sent, and is left for the next push"


async def post(
    api: Api, route: str, changes: Sequence[Change], *, key: str | None = None, **fields: object
) -> Changed:
    return await api.post(f"{route}/changes", Changed, to_json({**fields, "changes": changes}), key=key)


async def recover(api: Api, route: str, state: State) -> list[LeftUpload]:
    """Learns what a killed push's requests did. Returns the uploads that it left, and keeps their keys."""
    left = []
    for key, intended in list(state.sending.items()):
        paths = [(record and Known(*record).kept_as) or path for path, record in intended.items()]
        found = await api.post(f"{route}/recover", Recovered, Unanswered(idempotency_key=key, paths=paths))
        learned = {} if found.changes is None else _learned(intended, found.changes)
        state.update(**learned, sending={key: {} if found.uploads else None})
        left += found.uploads
    return left


class Sender:
    """For one push. A limit that refuses large files is kept in `refusal`, and the rest goes on."""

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
        self._sizes: set[int] = set()
        self._left: list[LeftUpload] = []

    async def recover(self) -> None:
        self._left = await recover(self._api, self._route, self._state)

    def expect(self, sizes: Sequence[int]) -> None:
        """Of the files that may be sent."""
        self._sizes, self.meter.total = set(sizes), sum(sizes)

    async def finish(self) -> None:
        await self._give_back(keeping=())
        self._state.update(sending=dict.fromkeys(self._state.sending))

    async def stage(self, batch: list[Outgoing], rewrite: Rewrite) -> list[Outgoing]:
        """Uploads the large files. One that changes on its way is sent again from a copy, which cannot."""
        staged: dict[str, Outgoing] = {}
        large = [each for each in batch if each.large]
        async with self._uploader.unstaging_on_failure(_upload_ids(staged.values())):
            if moving := await self._stage(large, staged):
                copied = await asyncio.to_thread(self._copied, moving, rewrite)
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
                    self._api, self._route, changes, key=key, node_id=self._node_id, conflict_mark=mark
                )
            except (Conflict, InvalidRequest):
                self._state.update(sending={key: None})
                raise
        self._state.update(**_learned(intended, changed.changes), sending={key: None})
        self.meter.add(sum(each.get("size", 0) for each in changes))
        self.cursor = max(self.cursor, changed.cursor)
        return changed.changes

    async def _stage(self, large: list[Outgoing], staged: dict[str, Outgoing]) -> list[Outgoing]:
        """Adds to `staged`, and returns those that changed on their way."""
        moving, failures = [], []
        for each, outcome in zip(large, await self._upload(large), strict=True):
            if isinstance(outcome, Attachment):
                staged[each.path] = each._replace(change=each.change | {"upload_id": outcome.attachment_id})
            elif isinstance(outcome, FileChanged):
                moving.append(each)
            elif isinstance(outcome, LocalFileError):
                self.skipped.append(Skipped(each.path, outcome.detail))
            elif isinstance(outcome, LimitExceeded):
                self.refusal = outcome
            else:
                failures.append(outcome)
        if failures:
            raise failures[0]
        return moving

    async def _upload(self, large: list[Outgoing]) -> Sequence[Attachment | HoldallError]:
        if not large:
            return []
        contents = [
            CapturedContent(self._local.reader, each.path, each.large) for each in large if each.large
        ]
        resumed = [self._take_left(each.captured.sha256) for each in contents]
        # What is left of a file that has changed since would take the room that its new bytes need.
        await self._give_back(keeping=self._sizes - {each.size for each in contents})
        key = str(uuid.uuid4())
        self._state.update(sending={key: {}})
        try:
            return await self._uploader.stage(contents, resumed=resumed, key=key, meter=self.meter)
        except LimitExceeded as error:
            return [error] * len(large)

    def _copied(self, moving: list[Outgoing], rewrite: Rewrite) -> list[Outgoing]:
        again = []
        paths = [each.path for each in moving]
        for each, captured in zip(
            moving, self._local.reader.capture(paths, clock=0, as_copy=True), strict=True
        ):
            assert each.large
            if isinstance(captured, OSError):
                self.skipped.append(Skipped(each.path, unreadable(captured)))
            elif not captured.copy:
                # It is small now, and this request may have no room for it.
                self.skipped.append(Skipped(each.path, _CHANGED))
            elif rewritten := rewrite(each.path, captured):
                self.meter.total += captured.stamp.size - each.large.stamp.size
                again.append(rewritten)
        return again

    def _take_left(self, sha256: str) -> str | None:
        for each in self._left:
            if each.sha256 == sha256:
                self._left.remove(each)
                return each.upload_id
        return None

    async def _give_back(self, *, keeping: Collection[int]) -> None:
        unwanted = [each.upload_id for each in self._left if each.size not in keeping]
        self._left = [each for each in self._left if each.size in keeping]
        await self._uploader.unstage(unwanted)


def _upload_ids(changes: Iterable[Outgoing]) -> Iterator[str]:
    yield from (each.change["upload_id"] for each in changes if "upload_id" in each.change)


def _learned(intended: Mapping[str, Any], results: Sequence[ChangeResult]) -> dict[str, dict[str, Any]]:
    """The updates to the state's tables."""
    files: dict[str, Known | None] = {}
    conflicts = {}
    for (path, record), result in zip(intended.items(), results, strict=True):
        known = files[path] = record and Known(*record)
        if known and (result.kept_as or not result.conflict):
            known = files[path] = known._replace(base=result.version, kept_as=result.kept_as or known.kept_as)
        if result.conflict or (known and known.kept_as):
            conflicts[path] = (known and known.kept_as) or ""
    return {"files": files, "conflicts": conflicts}
