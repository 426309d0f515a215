"""A step: a stretch of work whose changes to a folder are published under one node's id.

A path that had already changed when the step began is held back: it is not the step's work, so the step does
not publish it unless it changes again.
"""

from dataclasses import replace
from typing import Self

from holdall._errors import HoldallError
from holdall._tasks import to_thread_uncancelled
from holdall._workspace.differences import differences
from holdall._workspace.push import FROM_BEFORE
from holdall._workspace.reports import Pushed, Skipped
from holdall._workspace.syncing import Scanned, Syncer
from holdall_service.protocol.paths import all_folders_of

_FAILED = "the step failed: it goes out with the next step or push"
_PATHS_NAMED = 10


class AsyncStep:
    """`pushed` says what it published, and `unpublished` what it left out, whether it succeeded or failed.

    It holds back only what had changed before it began. The folder's state keeps that list until a step
    succeeds, so what a failed or killed step made goes out with the next one.
    """

    def __init__(self, syncer: Syncer, node_id: str, *, publish_on_failure: bool) -> None:
        self.pushed: Pushed | None = None
        self.unpublished: list[Skipped] = []
        self._syncer = syncer
        self._node_id = node_id
        self._publish_on_failure = publish_on_failure

    async def __aenter__(self) -> Self:
        self._syncer.make_folder()
        # Call the service now, so that a wrong token or session fails before a long step and not after it.
        async with self._syncer.scanned() as scanned:
            state = scanned.local.state
            if "in_step" not in state.notes:
                state.note_step(await to_thread_uncancelled(_changed_before, scanned))
            self._before = dict(state.before_step)
            self._info = scanned.info
            self._tables = state.tables()
        return self

    async def __aexit__(self, _kind: object, failure: BaseException | None, _traceback: object) -> None:
        if failure is None:
            await self._publish(is_last=True)
        elif self._publish_on_failure:
            try:
                await self._publish(is_last=True)
            except HoldallError as error:
                failure.add_note(f"The step's files could not be published: {error}")
        elif note := await self.fail():
            failure.add_note(note)

    async def publish(self) -> Pushed:
        """Publishes what the step has changed so far."""
        return await self._publish(is_last=False)

    async def _publish(self, *, is_last: bool) -> Pushed:
        async with self._syncer.scanned(will_read=True) as scanned:
            held_back = self._still_held_back(scanned)
            pushed = await self._syncer.push(scanned, self._node_id, held_back=held_back, ends_steps=is_last)
            self._tables = scanned.local.state.tables()
        earlier = self.pushed.conflicts if self.pushed else []
        self.pushed = replace(pushed, conflicts=list(dict.fromkeys([*earlier, *pushed.conflicts])))
        self.unpublished = pushed.skipped
        return pushed

    async def fail(self) -> str | None:
        """Ends the step with nothing published. Returns a sentence that names what it leaves, if anything."""
        try:
            async with self._syncer.scanned(info=self._info) as scanned:
                held_back = self._still_held_back(scanned)
                written, gone, skipped = await to_thread_uncancelled(differences, scanned.local, scanned.scan)
        except HoldallError as error:
            return f"The step's files were not published, and cannot be listed: {error}"
        paths = (written | gone) - all_folders_of(written | gone)
        self.unpublished = sorted(
            [*skipped, *(Skipped(each, FROM_BEFORE if each in held_back else _FAILED) for each in paths)]
        )
        left = sorted(paths - held_back)
        more = f" and {len(left) - _PATHS_NAMED} more" if len(left) > _PATHS_NAMED else ""
        return f"Left for the next step or push: {', '.join(left[:_PATHS_NAMED])}{more}" if left else None

    def _still_held_back(self, scanned: Scanned) -> set[str]:
        """Brings the state up to date for this step, and returns the paths that are still held back."""
        state, entries = scanned.local.state, scanned.scan.entries
        if state.is_new:
            # The state was removed, as by `git clean`. Without its records, no deletion could be pushed.
            state.update(**self._tables)
        self._before = {
            path: stamp for path, stamp in self._before.items() if stamp == list(entries.get(path, ()))
        }
        # Record the list again: another step's success may have cleared it, and this one may yet fail.
        state.note_step(self._before)
        return set(self._before)


def _changed_before(scanned: Scanned) -> dict[str, list[int]]:
    """The paths to hold back. Never a file without a reliable stamp, which the step could change unseen."""
    scan, files = scanned.scan, scanned.local.state.files
    written, gone, _ = differences(scanned.local, scan)
    reliable = {
        path
        for path in written
        if scan.entries[path].settled_by(scan.clock)
        and not (path in files and files[path].type == "file" and files[path].stamp is None)
    }
    return {path: list(scan.entries.get(path, ())) for path in reliable | gone}
