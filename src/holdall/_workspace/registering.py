"""Publishing one file or some bytes at a workspace path, with the fields that the caller declares."""

import asyncio
import hashlib
import os
from contextlib import ExitStack

from holdall._arguments import unusable_path
from holdall._disk.reader import open_in_this_process
from holdall._errors import LocalFileError
from holdall._http import Api, checked
from holdall._tasks import to_thread_uncancelled
from holdall._uploads import patches
from holdall._uploads.packing import content_fields
from holdall._uploads.sources import File, Source, content_of
from holdall._uploads.uploader import Uploader
from holdall._workspace import outgoing, sending
from holdall_service.protocol.limits import MEMBER_BYTES
from holdall_service.protocol.paths import unwritable_because
from holdall_service.protocol.workspaces import Change, Changed


def check(declared: outgoing.Change) -> None:
    if reason := unwritable_because(path := declared["path"]):
        raise unusable_path(path, reason)
    checked(Change, content="", **declared)


async def register(
    api: Api,
    route: str,
    uploader: Uploader,
    source: Source,
    declared: outgoing.Change,
    *,
    node_id: str | None,
    describe: bool = False,
) -> Changed:
    check(declared)
    if isinstance(source, str) and not await asyncio.to_thread(os.path.exists, source):
        raise LocalFileError(
            f"Cannot read {source!r:.200}: No such file. A str is a local path. To store text, encode it."
        )
    path = declared["path"]

    async def post(fields: outgoing.Change) -> Changed:
        return await sending.post(api, route, [declared | fields], node_id=node_id, describe=describe)

    async def send_large(may_use_base: bool) -> Changed:
        sent, base = content, await patches.base_at(api, route, path)
        if base.has_a_version or await to_thread_uncancelled(content.compresses):
            await to_thread_uncancelled(content.take_outline)
            base = base if may_use_base else patches.NO_BASE
            sent = await patches.to_send(content, base, scratch=None, cleanup=cleanup)
        [upload] = await uploader.upload([File(sent, name=path, purpose="workspace")], None)
        async with uploader.unstaging_on_failure([upload.attachment_id]):
            return await post({"upload_id": upload.attachment_id, "sha256": upload.sha256})

    with ExitStack() as cleanup:
        content = await content_of(
            File(source, name=path),
            cleanup=cleanup,
            limit=uploader.largest_file,
            open_here=open_in_this_process(),
        )
        if content.size > MEMBER_BYTES:
            return await patches.despite_a_lost_base(send_large)
        data = await asyncio.to_thread(content.whole)
    return await post(content_fields(data, hashlib.sha256(data).hexdigest()))
