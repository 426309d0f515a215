"""Sending a workspace's large file as a patch: its new blocks, deflated, and runs of its last version's."""

import binascii
import os
import shutil
import tempfile
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from holdall._errors import HoldallError
from holdall._http import Api
from holdall._uploads.sources import Content
from holdall_service.protocol.errors import Code
from holdall_service.protocol.uploads import Patch
from holdall_service.protocol.workspaces import BlockTable

Result = TypeVar("Result")

NO_BASE = BlockTable()


class PatchContent(Content):
    """Its bytes and size are the patch's. Its hash is the whole file's, which is what the service checks."""

    def __init__(self, file: Content, sha256: str, base: str | None, scratch_file: IO[bytes]) -> None:
        self.label = file.label
        self.size = scratch_file.seek(0, os.SEEK_END)
        self.path, self.stamp = file.path, f"{file.stamp}:{base}:{self.size}"
        self._fields = {"size": file.size, "sha256": sha256, "patch": Patch(size=self.size, base=base)}
        self._sha256 = sha256
        self._scratch_file = scratch_file
        self._lock = threading.Lock()

    def upload_fields(self) -> dict[str, Any]:
        return self._fields

    async def sha256(self) -> str:
        return self._sha256

    def _read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._scratch_file.seek(offset)
            return self._scratch_file.read(size)


async def base_at(api: Api, route: str, path: str) -> BlockTable:
    return await api.get(f"{route}/base", BlockTable, {"path": path})


async def to_send(file: Content, base: BlockTable, *, scratch: Path | None, cleanup: ExitStack) -> Content:
    """The patch of a file that has been outlined, or the file itself if the disk has no room for one.

    The patch is written to `scratch`, or to the system's temporary folder, and lasts until `cleanup`.
    """
    table = binascii.a2b_base64(base.table) if base.table else None
    with suppress(OSError):
        if scratch:
            scratch.mkdir(mode=0o700, exist_ok=True)
        # Removed while the patch is open, so that a kill during the upload leaves nothing.
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            path = Path(folder, "patch").absolute()
            if not await file.write_patch(table, str(path)):
                raise file.changed()
            # Windows removes no file that is open.
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            return PatchContent(
                file, await file.sha256(), base.sha256, cleanup.enter_context(path.open("rb"))
            )
    return file


async def despite_a_lost_base(send: Callable[[bool], Awaitable[Result]]) -> Result:
    """`send` is told whether it may use a base. A prune or a purge can remove one at any time."""
    try:
        return await send(True)
    except HoldallError as error:
        if error.code != Code.BASE_NOT_FOUND:
            raise
    return await send(False)
