"""The public API of a workspace: a local folder tied to a session."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncGenerator, Collection
from pathlib import Path

from holdall._errors import InvalidRequest, LimitExceeded, Unavailable
from holdall._http import checked
from holdall._progress import OnProgress
from holdall._workspace import registering
from holdall._workspace.reports import Pulled, Pushed, Skipped
from holdall._workspace.step import AsyncStep
from holdall._workspace.syncing import Syncer
from holdall_service.protocol.attachments import Kind
from holdall_service.protocol.workspaces import ChangeResult, Changes

logger = logging.getLogger("holdall")

NODE_TYPES = ("python", "agent")
_SHORTEST_PAUSE_SECONDS = 0.2
# A folder that keeps changing is published this often.
_LONGEST_DELAY_SECONDS = 2


class AsyncWorkspace:
    """Get one from `AsyncSession.workspace`."""

    def __init__(self, syncer: Syncer, *, node_types: Collection[str]) -> None:
        self.folder = syncer.folder
        self._syncer = syncer
        self._node_types = node_types
        self._steps: dict[str, AsyncStep] = {}

    async def push(
        self, node_id: str | None = None, *, force: bool = False, progress: OnProgress | None = None
    ) -> Pushed:
        """Publishes what was created, changed or deleted here since this folder last pushed or pulled.

        Where someone else has changed a path too, their version stays and this one is stored beside it,
        unless `force`. When it returns, every event can be read. If it is interrupted, running it again
        repeats no event.
        """
        checked(Changes, node_id=node_id, changes=[])
        async with self._syncer.scanned(will_read=True) as scanned:
            return await self._syncer.push(scanned, node_id, force=force, progress=progress)

    async def pull(self, *, force: bool = False, progress: OnProgress | None = None) -> Pulled:
        """Makes the folder hold the session's files, and its uploads read-only under `attachments/`.

        Local edits stay and are reported, unless `force`. Files that the session never had always stay.
        """
        return await self._syncer.pull(force=force, progress=progress)

    async def watch(self, node_id: str | None = None) -> AsyncGenerator[Pushed, None]:
        """Pushes now, and again whenever the folder has changed. Outlasts any outage, and never ends."""
        checked(Changes, node_id=node_id, changes=[])
        published, seen, changed_at = None, None, time.monotonic() - _LONGEST_DELAY_SECONDS
        skipped: set[Skipped] | None = None
        while True:
            started = time.monotonic()
            scan = await self._syncer.look()
            now = scan.entries, set(scan.skipped)
            pause = max(_SHORTEST_PAUSE_SECONDS, 5 * (time.monotonic() - started))
            if now == published:
                changed_at = started
            elif now == seen or started - changed_at >= _LONGEST_DELAY_SECONDS:
                try:
                    async with self._syncer.scanned(will_read=True) as scanned:
                        pushed = await self._syncer.push(scanned, node_id, raise_limits=False)
                except LimitExceeded as error:
                    published, changed_at = now, time.monotonic()
                    yield Pushed(skipped=[Skipped(".", error.detail)])
                except Unavailable as error:
                    if not self._syncer.api.has_answered:
                        raise
                    logger.warning("Could not push, and will try again: %s", error)
                else:
                    published, changed_at = (
                        (scanned.scan.entries, set(scanned.scan.skipped)),
                        time.monotonic(),
                    )
                    has_news = skipped is None or not skipped.issuperset(pushed.skipped)
                    skipped = set(pushed.skipped)
                    changed = pushed.created + pushed.updated + pushed.deleted + pushed.links_and_folders
                    if has_news or changed or pushed.conflicts:
                        yield pushed
            seen = now
            await asyncio.sleep(pause)

    def step(self, node_id: str, *, publish_on_failure: bool = False) -> AsyncStep:
        """A context manager that publishes, under `node_id`, what changed in the folder inside it."""
        checked(Changes, node_id=node_id, changes=[])
        return AsyncStep(self._syncer, node_id, publish_on_failure=publish_on_failure)

    async def before_node(self, node_id: str, node_type: str) -> None:
        """For a workflow engine: begins a step, if the node is of one of the workspace's `node_types`."""
        if node_type in self._node_types:
            self._steps[node_id] = await self.step(node_id).__aenter__()

    async def after_node(self, node_id: str, *, success: bool = True) -> Pushed | None:
        """Ends the node's step, if it has one. One that failed publishes nothing, and logs what it leaves."""
        if (step := self._steps.pop(node_id, None)) is None:
            return None
        if success:
            await step.__aexit__(None, None, None)
            return step.pushed
        if note := await step.fail():
            logger.warning("%s: %s", node_id, note)
        return None

    async def register(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        kind: Kind | None = None,
        description: str | None = None,
        node_id: str | None = None,
    ) -> ChangeResult:
        """Publishes one file of the folder now, even a skipped one. Later versions keep these fields."""
        file = Path(os.path.normpath(self.folder / path))
        if not file.is_relative_to(root := os.path.normpath(self.folder)):
            raise InvalidRequest(f"{file} is not inside {self.folder}. Use the session's `register` for it.")
        declared = {
            "path": file.relative_to(root).as_posix(),
            "name": name,
            "kind": kind,
            "description": description,
        }
        registering.check(declared)
        return await self._syncer.register(declared, node_id)
