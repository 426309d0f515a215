"""Running a push or a pull: locking the folder, loading its state, and connecting the other modules."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from holdall._errors import CorruptDownload, Forbidden, LocalFileError, NotFound, local_file
from holdall._http import Api
from holdall._objects import Objects
from holdall._progress import Meter, OnProgress
from holdall._tasks import side_by_side, to_thread_uncancelled
from holdall._uploads.uploader import Uploader
from holdall._workspace import last_pull
from holdall._workspace.fetching import Fetcher
from holdall._workspace.last_pull import LastPull
from holdall._workspace.local import Local, locked, remove_scratch
from holdall._workspace.offers import Offers, WholeListingNeeded, arrivals_of, offers_in
from holdall._workspace.outgoing import Change, ChangeBuilder, flattened
from holdall._workspace.placing import INCOMING
from holdall._workspace.pull import Pull
from holdall._workspace.push import Push
from holdall._workspace.reports import Pulled, Pushed, Skipped
from holdall._workspace.rules import Rules
from holdall._workspace.scan import Scan, scan
from holdall._workspace.sending import Sender, recover
from holdall_service.protocol.workspaces import (
    ChangeResult,
    Snapshot,
    WorkspaceFile,
    WorkspaceInfo,
)

Result = TypeVar("Result")


class Scanned(NamedTuple):
    """A locked folder with its state loaded, its scan, and the service's facts about the workspace."""

    local: Local
    rules: Rules
    scan: Scan
    info: WorkspaceInfo


@dataclass(frozen=True)
class Syncer:
    api: Api
    route: str
    uploader: Uploader
    folder: Path
    _: KW_ONLY
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    gitignore: bool = False

    def make_folder(self) -> None:
        with local_file("create", self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)

    async def look(self) -> Scan:
        """Scans the folder, and makes no request."""
        async with locked(self.folder) as local:
            return (await to_thread_uncancelled(self._scan, local))[1]

    @asynccontextmanager
    async def scanned(
        self, *, will_read: bool = False, info: WorkspaceInfo | None = None
    ) -> AsyncIterator[Scanned]:
        """Locks and scans the folder. `will_read` starts the reader process early. `info` saves a request."""
        async with locked(self.folder) as local:
            if will_read:
                local.reader.start()
            if info:
                rules, found = await to_thread_uncancelled(self._scan, local)
            else:
                info, (rules, found) = await side_by_side(
                    self._info(), to_thread_uncancelled(self._scan, local)
                )
            await to_thread_uncancelled(local.load_state, info.workspace_id)
            yield Scanned(local, rules, found, info)

    async def push(
        self,
        scanned: Scanned,
        node_id: str | None,
        *,
        force: bool = False,
        held_back: Collection[str] = (),
        progress: OnProgress | None = None,
        raise_limits: bool = True,
        ends_steps: bool = True,
    ) -> Pushed:
        local, state = scanned.local, scanned.local.state
        sender = self._sender(local, node_id, progress)
        push = Push(local, scanned.scan, scanned.rules, sender, scanned.info, force=force)
        pushed = await push.run(held_back=held_back)
        if sender.refusal and raise_limits:
            raise sender.refusal
        if sender.refusal:
            pushed.skipped.insert(0, Skipped(".", sender.refusal.detail))
        state.update(conflicts=dict.fromkeys(state.conflicts))
        if ends_steps and push.is_whole:
            state.note_step(None)
        state.compact()
        return pushed

    async def register(self, declared: Change, node_id: str | None) -> ChangeResult:
        """Sends one file, whatever the rules say and even if its bytes are the same."""
        path = declared["path"]
        async with locked(self.folder) as local:
            clock = await to_thread_uncancelled(local.clock)
            await to_thread_uncancelled(local.load_state, (await self._info()).workspace_id)
            sender = self._sender(local, node_id, None)
            await sender.recover()
            with local_file("read", self.folder / path):
                stamp = local.root.stamp(path)
                [captured] = await asyncio.to_thread(
                    partial(local.reader.capture, [path], clock=clock, versioned=local.state.files)
                )
                if isinstance(captured, OSError):
                    raise captured
            changes = ChangeBuilder(local, Scan({path: stamp or captured.stamp}, {}, [], clock), force=False)
            results = await sender.send(
                [changes.write_file(path, captured)],
                changes.write_file,
                lambda staged: flattened(each._replace(change=declared | each.change) for each in staged),
            )
            await sender.finish()
            local.state.update(conflicts={path: None} if path in local.state.conflicts else {})
        if not results:
            raise sender.refusal or LocalFileError(f"Cannot publish {path}: {sender.skipped[0].reason}.")
        return results[0][1]

    async def pull(self, *, force: bool, progress: OnProgress | None) -> Pulled:
        self.make_folder()
        async with locked(self.folder) as local:
            last = last_pull.read(self.folder, self.route)
            # `force` looks at every path, and fetches files that the session has not changed.
            first, differing = await self._survey(local, None if force else last)
            if any(local.state.sending.values()):
                # A read-only token cannot recover a killed push, whose paths then count as local edits.
                with suppress(Forbidden):
                    await recover(self.api, self.route, local.state)
                # The killed push may have been committed after that listing, so list again.
                first, differing = await self._survey(local, None if force else last)
            local.state.mark_synced()
            unused = [first]

            async def restore(pull: Pull) -> tuple[int, Offers]:
                snapshot = unused.pop() if unused else await self._listing(since=None)
                try:
                    offers = await to_thread_uncancelled(offers_in, snapshot, local.state, differing)
                    await self._fetch(
                        pull,
                        offers,
                        differing,
                        in_blocks=snapshot.in_blocks,
                        links=snapshot.links,
                        progress=progress,
                    )
                except WholeListingNeeded:
                    return await restore(pull)
                return snapshot.cursor, offers

            async with self._pulling(local, force=force) as pull:
                cursor, offers = await despite_a_purge(partial(restore, pull))
            await to_thread_uncancelled(pull.remember, offers, self._pulled_note(cursor))
            if (now := LastPull(self.route, first.workspace_id, cursor)) != last:
                last_pull.write(self.folder, now)
            local.state.compact()
        return pull.report()

    async def place(
        self, workspace_id: str, files: Sequence[WorkspaceFile], *, in_blocks: Collection[str]
    ) -> None:
        """Puts exactly these bytes, read-only, at their paths."""
        if files:
            self.make_folder()
            async with locked(self.folder) as local:
                await to_thread_uncancelled(local.load_state, workspace_id)
                async with self._pulling(local, force=True) as pull:
                    offers = Offers(arrivals_of(files, []), files)
                    await self._fetch(
                        pull, offers, local.state.files.keys(), in_blocks=in_blocks, links={}, progress=None
                    )
                local.state.compact()
            paths = {file.path for file in files}
            for path, reason in (each for each in pull.report().skipped if each.path in paths):
                raise LocalFileError(f"Cannot write {self.folder / path}: {reason}.")

    async def _survey(self, local: Local, last: LastPull | None) -> tuple[Snapshot, set[str]]:
        """Loads the state. Returns the session's changes or its whole listing, and `Local.differing`."""

        def look(workspace_id: str) -> set[str]:
            local.load_state(workspace_id)
            return local.differing()

        async def changes(since: int) -> Snapshot:
            found = await self._listing(since=since)
            if found.entries or found.removed:
                # Replacing or removing a file needs the reader process, which takes a while to start.
                local.reader.start()
            return found

        if last:
            snapshot, differing = await side_by_side(
                changes(last.cursor), to_thread_uncancelled(look, last.workspace_id)
            )
        else:
            snapshot = await self._listing(since=None)
        if not last or last.workspace_id != snapshot.workspace_id:
            differing = await to_thread_uncancelled(look, snapshot.workspace_id)
        if snapshot.since is not None and local.state.notes.get("pulled") != self._pulled_note(
            snapshot.since
        ):
            snapshot = await self._listing(since=None)
        return snapshot, differing

    async def _listing(self, *, since: int | None) -> Snapshot:
        return await self.api.get(f"{self.route}/files", Snapshot, {"since": since, "links": True})

    def _pulled_note(self, cursor: int) -> dict[str, object]:
        return {"cursor": cursor, "include": list(self.include)}

    @asynccontextmanager
    async def _pulling(self, local: Local, *, force: bool) -> AsyncIterator[Pull]:
        with local_file("update", self.folder):
            pull = await to_thread_uncancelled(partial(Pull, local, Rules(include=self.include), force=force))
            try:
                yield pull
            finally:
                await to_thread_uncancelled(pull.end)
        remove_scratch(self.folder / INCOMING)

    async def _fetch(
        self,
        pull: Pull,
        offers: Offers,
        differing: Set[str],
        *,
        in_blocks: Collection[str],
        links: Mapping[str, str],
        progress: OnProgress | None,
    ) -> None:
        wanted = await to_thread_uncancelled(pull.begin, offers)
        meter = Meter(sum(file.size for file in wanted), progress)
        fetcher = Fetcher(pull, Objects(self.api, self.route, links), in_blocks=set(in_blocks), meter=meter)
        await fetcher.fetch(wanted, prepare=partial(pull.prepare, differing))

    def _sender(self, local: Local, node_id: str | None, progress: OnProgress | None) -> Sender:
        return Sender(self.api, self.route, self.uploader, local, node_id=node_id, progress=progress)

    async def _info(self) -> WorkspaceInfo:
        return await self.api.get(self.route, WorkspaceInfo)

    def _scan(self, local: Local) -> tuple[Rules, Scan]:
        rules = Rules(
            include=self.include, exclude=self.exclude, read=local.read_settings, gitignore=self.gitignore
        )
        with local_file("read", self.folder):
            return rules, scan(local.root, rules, local.clock())


async def despite_a_purge(fetch: Callable[[], Awaitable[Result]]) -> Result:
    """Tries twice: a purge can remove bytes between their listing and their download.

    `fetch` must list again, so that its second try leaves them out.
    """
    with suppress(CorruptDownload, NotFound):
        return await fetch()
    return await fetch()
