"""Sending a push's changes, so that the next push can recover if this one is killed.

Each request's idempotency key is written to the state before the request is sent. A large file is staged:
uploaded first, and then named by its upload id in a change.
"""

import asyncio
import secrets
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from holdall._disk.program import Captured
from holdall._disk.stamps import Stamp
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
from holdall._tasks import together
from holdall._uploads import patches
from holdall._uploads.sources import CapturedContent, Content
from holdall._uploads.uploader import Uploader
from holdall._workspace.local import Local
from holdall._workspace.outgoing import Change, Outgoing
from holdall._workspace.reports import Skipped, unreadable
from holdall._workspace.state import Known, State
from holdall_service.protocol.attachments import Attachment
from holdall_service.protocol.limits import MEMBER_BYTES
from holdall_service.protocol.uploads import Patch
from holdall_service.protocol.workspaces import (
    BlockTable,
    Changed,
    ChangeResult,
    LeftUpload,
    Recovered,
    Unanswered,
)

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
        self._bases: dict[str, BlockTable] = {}
        self._counted: dict[str, int] = {}
        """The size of each staged file, which the meter has counted."""

    async def recover(self) -> None:
        self._leftovers = await recover(self._api, self._route, self._state)

    def expect(self, sizes: Sequence[int]) -> None:
        """Takes the sizes of the files that may be sent: for progress, and to keep uploads worth resuming."""
        self._sizes, self.meter.total = set(sizes), sum(sizes)

    async def finish(self) -> None:
        await self._cancel_leftovers(keeping=())
        self._state.update(sending=dict.fromkeys(self._state.sending))

    async def look_up_bases(self, paths: Iterable[str]) -> None:
        """Sending does this too, but a caller can do it while the files are being read."""

        async def look_up(path: str) -> None:
            self._bases.setdefault(path, await patches.base_at(self._api, self._route, self._stored_as(path)))

        await together(look_up(path) for path in paths if path not in self._bases)

    def _stored_as(self, path: str) -> str:
        """Where the session has this file's last version: its conflict copy, or its name before a rename."""
        known = self._state.files.get(path)
        with suppress(OSError):
            inode = (self._local.reader.folder / path).lstat().st_ino
            if not (known and known.stamp and Stamp(*known.stamp).inode == inode):
                path = self._large_by_inode.get(inode, path)
                known = self._state.files.get(path)
        return (known and known.kept_as) or path

    @cached_property
    def _large_by_inode(self) -> dict[int, str]:
        stamps = ((Stamp(*each.stamp), path) for path, each in list(self._state.files.items()) if each.stamp)
        return {stamp.inode: path for stamp, path in stamps if stamp.size > MEMBER_BYTES}

    async def send(
        self, batch: list[Outgoing], rewrite: Rewrite, choose: Callable[[list[Outgoing]], list[Outgoing]]
    ) -> list[tuple[Outgoing, ChangeResult]]:
        """Makes one commit. `choose` gives its changes, once it is known which large files were staged."""

        async def attempt(may_use_base: bool) -> list[tuple[Outgoing, ChangeResult]]:
            nonlocal batch
            if not may_use_base:
                self._bases |= {each.path: patches.NO_BASE for each in batch if each.large}
                self.meter.add(-sum(self._counted.pop(each.path, 0) for each in batch))
                left_out = {each.path for each in self.skipped}
                batch = [each for each in batch if each.path not in left_out]
            batch = await self._staged(batch, rewrite)
            chosen = choose(batch)
            return list(zip(chosen, await self._commit(chosen), strict=True))

        return await patches.despite_a_lost_base(attempt)

    async def _staged(self, batch: list[Outgoing], rewrite: Rewrite) -> list[Outgoing]:
        """Uploads the large files. One that changes during its upload is sent again from a private copy."""
        staged: dict[str, Outgoing] = {}
        large = [each for each in batch if each.large]
        async with self._uploader.unstaging_on_failure(_upload_ids(staged.values())):
            if changing := await self._stage(large, staged):
                copied = await asyncio.to_thread(self._copied, changing, rewrite)
                self.skipped += [Skipped(each.path, _CHANGED) for each in await self._stage(copied, staged)]
        return [staged.get(each.path, each) for each in batch if each.path in staged or not each.large]

    async def _commit(self, batch: list[Outgoing]) -> list[ChangeResult]:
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

    async def _upload(self, large: list[Outgoing]) -> list[Attachment | HoldallError]:
        if not large:
            return []
        files = {
            each.path: CapturedContent(self._local.reader, each.path, each.large)
            for each in large
            if each.large
        }
        outcomes: dict[str, Attachment | HoldallError] = {}
        with ExitStack() as cleanup:
            contents: dict[str, Content] = dict(files)
            for path in await self._to_patch(files):
                try:
                    contents[path] = await patches.to_send(
                        files[path],
                        self._bases.pop(path),
                        scratch=self._local.reader.scratch,
                        cleanup=cleanup,
                    )
                except LocalFileError as error:
                    outcomes[path] = error
                    del contents[path]
            uploaded = await self._upload_contents([(files[path], each) for path, each in contents.items()])
        for (path, content), outcome in zip(contents.items(), uploaded, strict=True):
            outcomes[path] = outcome
            # A patch cannot change, so two different blocks must have had one digest.
            if isinstance(outcome, FileChanged) and content is not files[path]:
                self._bases[path] = patches.NO_BASE
        return [outcomes[path] for path in files]

    async def _to_patch(self, files: Mapping[str, CapturedContent]) -> list[str]:
        """Looks up their bases. A file that was only moved or copied needs no patch: the session has it."""
        stored = {each.sha256 for each in self._state.files.values()}
        paths = [path for path, each in files.items() if each.outline and each.captured.sha256 not in stored]
        await self.look_up_bases(paths)
        return paths

    async def _upload_contents(
        self, pairs: list[tuple[CapturedContent, Content]]
    ) -> list[Attachment | HoldallError]:
        """Takes each file with what is sent for it. Progress is in the files' bytes, however few are sent."""
        resumed = [
            self._take_leftover(file.captured.sha256, sent.upload_fields().get("patch"))
            for file, sent in pairs
        ]
        # A leftover upload of a file that has since changed would use up quota that the new bytes need.
        await self._cancel_leftovers(keeping=self._sizes - {file.size for file, _ in pairs})
        key = str(uuid.uuid4())
        self._state.update(sending={key: {}})
        contents, size, share = (
            [sent for _, sent in pairs],
            sum(file.size for file, _ in pairs),
            self.meter.share(),
        )
        meter = Meter(
            sum(each.size for each in contents), lambda done, total: share(size * done // total, size)
        )
        try:
            outcomes = await self._uploader.stage(contents, resumed=resumed, key=key, meter=meter)
        except LimitExceeded as error:
            outcomes = [error] * len(pairs)
        ended = zip(pairs, outcomes, strict=True)
        counted = {file.label: file.size for (file, _), outcome in ended if isinstance(outcome, Attachment)}
        share(sum(counted.values()), size)
        self._counted |= counted
        return outcomes

    def _copied(self, changing: list[Outgoing], rewrite: Rewrite) -> list[Outgoing]:
        again = []
        paths = [each.path for each in changing]
        for each, captured in zip(
            changing,
            self._local.reader.capture(paths, clock=0, as_copy=True, versioned=self._state.files),
            strict=True,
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

    def _take_leftover(self, sha256: str, patch: Patch | None) -> str | None:
        for each in self._leftovers:
            if (each.sha256, each.patch) == (sha256, patch):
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
