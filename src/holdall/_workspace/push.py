"""Running one push: reading the paths that may have changed, and sending their changes in a safe order."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator

from holdall._disk.databases import SIDE_FILES
from holdall._disk.program import Captured
from holdall._errors import LimitExceeded
from holdall._tasks import for_each_batch, to_thread_uncancelled, together
from holdall._workspace import journals
from holdall._workspace.differences import differences
from holdall._workspace.local import Local
from holdall._workspace.outgoing import REQUESTS_IN_FLIGHT, ChangeBuilder, Outgoing, flattened, requests
from holdall._workspace.reports import Conflicted, Pushed, Skipped, unreadable
from holdall._workspace.rules import Rules
from holdall._workspace.scan import Scan
from holdall._workspace.sending import Sender
from holdall._workspace.state import Known
from holdall_service.protocol.limits import MIB, STAGED_PER_REQUEST
from holdall_service.protocol.paths import all_folders_of, folders_of
from holdall_service.protocol.sizes import size_and_limit
from holdall_service.protocol.workspaces import WorkspaceInfo

FROM_BEFORE = "it changed before the step began: `push` publishes it"
# Such a file's base is looked up while the file is read, though it may prove to be unchanged.
_SLOW_TO_READ_BYTES = 16 * MIB


class Push:
    """Writes go first and deletions after, so a push that meets a limit deletes nothing but old names."""

    def __init__(
        self, local: Local, scan: Scan, rules: Rules, sender: Sender, info: WorkspaceInfo, *, force: bool
    ) -> None:
        self.is_whole = True
        """False if something was skipped that another push could publish."""
        self._local = local
        self._state = local.state
        self._scan = scan
        self._rules = rules
        self._sender = sender
        self._limits = info.limits
        self._force = force
        self._changes = ChangeBuilder(local, scan, force=force)
        self._report = Pushed(cursor=info.cursor)
        self._unchanged: dict[str, Known | None] = {}
        self._unchanged_bytes = 0
        self._held_back: Container[str] = ()
        self._in_the_way: set[str] = set()
        self._deleting: set[str] = set()
        self._gone_by_hash: dict[str, list[str]] = defaultdict(list)
        self._last: set[str] = set()
        """The paths that may be sent only after all the others are committed."""

    async def run(self, *, held_back: Container[str] = ()) -> Pushed:
        """Publishes all but the paths `held_back` (see `step`). A limit's error is in `Sender.refusal`."""
        await self._sender.recover()
        self._held_back = held_back
        changes, large = await to_thread_uncancelled(self._plan)
        await together([self._sender.look_up_bases(large), self._send_all(requests(changes))])
        self._state.update(files=self._unchanged)
        self._sender.meter.add(self._unchanged_bytes)
        await self._sender.finish()
        self._state.mark_synced()

        report = self._report
        for paths in (report.created, report.updated, report.deleted, report.links_and_folders):
            paths.sort()
        report.skipped = sorted([*report.skipped, *self._sender.skipped])
        report.conflicts = [
            Conflicted(path, kept_as or None) for path, kept_as in sorted(self._state.conflicts.items())
        ]
        report.cursor = max(report.cursor, self._sender.cursor)
        self.is_whole &= not (self._sender.skipped or self._sender.refusal)
        return report

    def _plan(self) -> tuple[Iterator[Outgoing], list[str]]:
        """The changes, which are read on demand, and the first large files that may have a base."""
        written, gone, self._report.skipped = differences(self._local, self._scan, force=self._force)
        files, entries = self._state.files, self._scan.entries
        # A file that replaces a folder, or lies under a path that was a file, must be sent after that change.
        emptied = all_folders_of(gone)
        were_files = {
            each for each in all_folders_of(written) if each in files and files[each].type != "folder"
        }
        late = {
            path
            for path in written
            if path in emptied or (were_files and not were_files.isdisjoint(folders_of(path)))
        }
        self._in_the_way = {
            path for path in gone if path in were_files or not late.isdisjoint(folders_of(path))
        }
        self._last = late | gone
        for path in gone:
            known = files[path]
            is_plain = known.type == "file" and known.is_in_session and not path.endswith(SIDE_FILES)
            if is_plain and path not in self._held_back:
                self._gone_by_hash[known.sha256].append(path)
        self._sender.expect([entries[path].size for path in written if entries[path].is_file])
        large = sorted(path for path in written if entries[path].size > _SLOW_TO_READ_BYTES)
        changes = itertools.chain(
            self._writes(written - late),
            self._deletions(self._in_the_way),
            self._writes(late),
            self._deletions(gone - self._in_the_way),
        )
        return changes, large[:STAGED_PER_REQUEST]

    async def _send_all(self, batches: Iterator[list[Outgoing]]) -> None:
        """Sends batches concurrently, until one has a path in `_last`. From there they go one at a time."""
        last: list[list[Outgoing]] = []

        def early() -> Iterator[list[Outgoing]]:
            for batch in batches:
                if batch[-1].path in self._last:
                    last.append(batch)
                    return
                yield batch

        await for_each_batch(early(), self._send, at_once=REQUESTS_IN_FLIGHT)
        if last:
            await for_each_batch(itertools.chain(last, batches), self._send, at_once=1)

    async def _send(self, batch: list[Outgoing]) -> None:
        befores = {each.path: self._state.files.get(each.path) for each in flattened(batch)}
        for each, result in await self._sender.send(batch, self._rewrite, self._allowed):
            before = befores.get(each.path)
            if not (result.change_type and (known := each.known or before)):
                continue
            path = result.kept_as or result.path
            getattr(self._report, result.change_type if known.type == "file" else "links_and_folders").append(
                path
            )
            if before and before.type == "file" != known.type and not result.kept_as:
                self._report.deleted.append(path)

    def _allowed(self, batch: list[Outgoing]) -> list[Outgoing]:
        skipped = {each.path for each in (*self._report.skipped, *self._sender.skipped)}
        return flattened(each for each in batch if each.known or self._may_delete(each.path, skipped))

    def _may_delete(self, path: str, skipped: set[str]) -> bool:
        return path in self._in_the_way or not (self._sender.refusal or journals.still_needed(path, skipped))

    def _rewrite(self, path: str, captured: Captured) -> Outgoing | None:
        return next(self._write(path, captured), None)

    def _writes(self, paths: set[str]) -> Iterator[Outgoing]:
        sizes = {}
        for path in sorted(paths):
            stamp = self._scan.entries[path]
            if path in self._held_back and path not in self._state.files:
                self._skip(path, FROM_BEFORE)
            elif not stamp.is_file:
                yield from self._write(path, None)
            elif stamp.size > self._limits.file_bytes:
                size, limit = size_and_limit(stamp.size, self._limits.file_bytes)
                self._sender.refusal = LimitExceeded(
                    f"{path} is {size}, and the limit is {limit} (file_bytes). "
                    "No such file was pushed, and nothing was deleted but the old names of renamed files.",
                    limit="file_bytes",
                )
            else:
                sizes[path] = stamp.size
        for path, captured in self._local.reader.captured(
            sizes, clock=self._scan.clock, versioned=self._state.files
        ):
            if isinstance(captured, OSError):
                self.is_whole = False
                self._skip(path, unreadable(captured))
            else:
                self._sender.meter.total += captured.stamp.size - sizes[path]
                yield from self._write(path, captured)

    def _write(self, path: str, captured: Captured | None) -> Iterator[Outgoing]:
        before, now = self._state.files.get(path), self._changes.record(path, captured)
        size = captured.stamp.size if captured else 0
        if before and before.type == "upload":
            if before.content == now.content:
                self._unchanged[path] = before._replace(stamp=now.stamp)
            elif before.sha256 != now.sha256:
                self._skip(path, "an upload, which cannot be changed: save it under another name")
        elif (
            before
            and before.content == now.content
            and now.type != "folder"
            and not (self._force and now.kept_as)
        ):
            self._unchanged[path] = now
        elif path in self._held_back:
            self._skip(path, FROM_BEFORE)
        elif captured and (reason := self._rules.reason_to_withhold(path, captured.head)):
            self._skip(path, reason)
        else:
            outgoing = self._changes.write(path, now, captured)
            # Under both names at once, a renamed file would count twice towards the session's limit.
            old_names = self._gone_by_hash.get(now.sha256, []) if size else []
            while old_names and old_names[-1] in self._deleting:
                old_names.pop()
            if old_names:
                old_name = self._changes.deletion(old_names.pop())
                outgoing = outgoing._replace(deletions=(*outgoing.deletions, old_name))
            self._deleting.update(each.path for each in outgoing.deletions)
            yield outgoing
            return
        self._unchanged_bytes += size

    def _deletions(self, paths: set[str]) -> Iterator[Outgoing]:
        for path in sorted(paths - self._deleting):
            # A conflict copy stays.
            if not self._state.files[path].is_in_session:
                self._unchanged[path] = None
            elif path in self._held_back and path not in self._in_the_way:
                self._skip(path, FROM_BEFORE)
            else:
                self._deleting.add(path)
                yield self._changes.deletion(path)

    def _skip(self, path: str, reason: str) -> None:
        self._report.skipped.append(Skipped(path, reason))
