"""Publishing files or bytes at workspace paths, with the fields that the caller declares."""

import hashlib
import os
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from holdall._arguments import unusable_path
from holdall._disk.reader import open_in_this_process
from holdall._errors import Conflict, LocalFileError
from holdall._http import Api, checked
from holdall._tasks import for_each, for_each_batch, to_thread_uncancelled
from holdall._uploads import patches
from holdall._uploads.packing import content_fields
from holdall._uploads.sources import Content, File, Source, content_of
from holdall._uploads.uploader import Uploader
from holdall._workspace import outgoing, sending
from holdall._workspace.outgoing import REQUESTS_IN_FLIGHT, Change, Outgoing
from holdall_service.protocol import workspaces
from holdall_service.protocol.attachments import Attachment
from holdall_service.protocol.errors import Code
from holdall_service.protocol.limits import MEMBER_BYTES, STAGED_PER_REQUEST
from holdall_service.protocol.paths import all_folders_of, unwritable_because
from holdall_service.protocol.runs import runs
from holdall_service.protocol.workspaces import Changed

Commit = tuple[list[str], Changed]
"""The paths of one request, and its response."""


def check(declared: Change) -> None:
    if reason := unwritable_because(path := declared["path"]):
        raise unusable_path(path, reason)
    checked(workspaces.Change, content="", **declared)


@dataclass(frozen=True)
class Publisher:
    """With `by_path`, writes go through links, and each response has the entries."""

    api: Api
    route: str
    uploader: Uploader
    node_id: str | None
    by_path: bool = False

    async def one(self, source: Source, declared: Change) -> Changed:
        [(_, changed)] = await self.many([(source, declared)])
        return changed

    async def many(self, files: Sequence[tuple[Source, Change]]) -> list[Commit]:
        """Files that fit one request are one commit, since the large ones are staged first."""
        _require_apart([declared["path"] for _, declared in files])
        push_id = secrets.token_hex(8) if len(files) > 1 else None
        commits = []
        with ExitStack() as cleanup:
            contents = sorted(await self._contents(files, cleanup), key=_is_large)
            # One request names no more, and what a killed writer has staged holds quota for a day.
            for some in runs(contents, _is_large, STAGED_PER_REQUEST):
                commits += await patches.despite_a_lost_base(partial(self._send, some, push_id))
        return commits

    async def post(self, changes: Sequence[Change], push_id: str | None = None) -> Changed:
        fields: dict[str, Any] = {"follow": True, "describe": True} if self.by_path else {}
        return await sending.post(
            self.api, self.route, changes, node_id=self.node_id, push_id=push_id, **fields
        )

    async def _contents(
        self, files: Sequence[tuple[Source, Change]], cleanup: ExitStack
    ) -> list[tuple[Content, Change]]:
        contents, open_here = [], open_in_this_process()
        for source, declared in files:
            check(declared)
            if isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110
                hint = "A str is a local path. To store text, encode it."
                raise LocalFileError(f"Cannot read {source!r:.200}: No such file. {hint}")
            file, limit = File(source, name=declared["path"]), self.uploader.largest_file
            contents.append(
                (await content_of(file, cleanup=cleanup, limit=limit, open_here=open_here), declared)
            )
        return contents

    async def _send(
        self, contents: list[tuple[Content, Change]], push_id: str | None, may_use_base: bool
    ) -> list[Commit]:
        staged: dict[str, Outgoing] = {}
        commits: list[Commit] = []

        async def stage(file: tuple[Content, Change]) -> None:
            content, declared = file
            upload = await self._staged(content, path := declared["path"], may_use_base)
            named = {"upload_id": upload.attachment_id, "sha256": upload.sha256}
            staged[path] = Outgoing(path, declared | named, None)

        async def commit(batch: list[Outgoing]) -> None:
            changed = await self.post([each.change for each in batch], push_id)
            commits.append(([each.path for each in batch], changed))
            for each in batch:
                staged.pop(each.path, None)

        def left() -> Iterator[str]:
            yield from (each.change["upload_id"] for each in staged.values())

        async with self.uploader.unstaging_on_failure(left()):
            await for_each(filter(_is_large, contents), stage, at_once=REQUESTS_IN_FLIGHT)
            batches = outgoing.requests(staged.get(each[1]["path"]) or _inline(*each) for each in contents)
            await for_each_batch(batches, commit, at_once=min(len(contents), REQUESTS_IN_FLIGHT))
        return commits

    async def _staged(self, content: Content, path: str, may_use_base: bool) -> Attachment:
        sent, base = content, await patches.base_at(self.api, self.route, path)
        with ExitStack() as cleanup:
            if base.has_a_version or await to_thread_uncancelled(content.compresses):
                await to_thread_uncancelled(content.take_outline)
                base = base if may_use_base else patches.NO_BASE
                sent = await patches.to_send(content, base, scratch=None, cleanup=cleanup)
            [upload] = await self.uploader.upload([File(sent, name=path, purpose="workspace")], None)
        return upload


def _require_apart(paths: list[str]) -> None:
    """The service checks this too, but only within one request."""
    for path, times in Counter(paths).most_common(1):
        if times > 1:
            raise unusable_path(path, f"it is named {times} times")
    if both := all_folders_of(paths).intersection(paths):
        raise Conflict(f"'{min(both)}' would be both a file and a folder.", code=Code.PATH_CONFLICT.value)


def _is_large(file: tuple[Content, Change]) -> bool:
    return file[0].size > MEMBER_BYTES


def _inline(content: Content, declared: Change) -> Outgoing:
    data = content.whole()
    return Outgoing(declared["path"], declared | content_fields(data, hashlib.sha256(data).hexdigest()), None)
