"""A stretch of work whose changes to a folder are published under one node's id."""

from typing import TYPE_CHECKING, Self

from holdall._errors import HoldallError
from holdall._tasks import side_by_side
from holdall._workspace.disk import Scan
from holdall._workspace.reports import Pushed
from holdall._workspace.state import State, exclusive

if TYPE_CHECKING:
    from holdall._workspace.workspace import AsyncWorkspace


class AsyncStep:
    """`pushed` says what it published. What a failed step leaves goes out with the next push."""

    def __init__(self, workspace: "AsyncWorkspace", node_id: str, *, publish_on_failure: bool) -> None:
        self.pushed: Pushed | None = None
        self._workspace = workspace
        self._node_id = node_id
        self._touched: set[str] = set()
        self._publish_on_failure = publish_on_failure

    async def __aenter__(self) -> Self:
        self._workspace._make_folder()
        # Asking now spares a long step the news, at its end, that its token or session was wrong.
        info, self._before = await side_by_side(self._workspace._info(), self._workspace._scan_alone())
        async with exclusive(self._workspace.folder):
            self._known = (await self._workspace._state(info.workspace_id)).files
        return self

    async def __aexit__(self, _kind: object, failure: BaseException | None, _traceback: object) -> None:
        if failure is None:
            await self.publish()
        elif self._publish_on_failure:
            try:
                await self.publish()
            except HoldallError as error:
                failure.add_note(f"The step's files could not be published: {error}")

    async def publish(self) -> Pushed:
        """Publishes what the step has changed so far."""
        self.pushed, _ = await self._workspace._push(self._node_id, step=self, progress=None)
        return self.pushed

    def _changed(self, now: Scan, state: State) -> set[str]:
        """The paths that the step has touched, at any time."""
        if not state.files:
            # `git clean` takes the folder's state away, and with it the right to delete.
            state.update(self._known)
        before = self._before
        self._touched |= {
            path
            for path in before.files.keys() | now.files.keys()
            if (stamp := before.files.get(path)) != now.files.get(path)
            or not (stamp and stamp.settled_by(before.clock))
        }
        # A file that was open for writing at its last push can change and keep its stamp.
        return self._touched | {
            path for path, known in state.files.items() if known.sha256 and known.stamp is None
        }
