"""Committing a restore, a move, a copy or a deletion.

A small one is one commit. A large one is a job of several, which leaves alone any path that has changed since
it began. That makes it safe to repeat, and keeps another writer's work.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from holdall_service.items.entries import Entry, FileEntry, hash_key, id_key, version_key
from holdall_service.items.history import Operation
from holdall_service.operations.files import paths, points
from holdall_service.operations.files.ledger import Ledger
from holdall_service.operations.files.paths import unusable
from holdall_service.operations.store import operation
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.operation import Waiting
from holdall_service.operations.store.session import Session
from holdall_service.operations.workspace import edit_steps, reserved
from holdall_service.operations.workspace.edit_steps import Step, Wanted
from holdall_service.operations.workspace.tree import Author, Tree, file_and_folder
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.files import Copy, Delete, Edited, Move, as_list, require_few
from holdall_service.protocol.history import Action, Restore
from holdall_service.protocol.runs import runs

_ACTIONS: dict[type[Wanted], Action] = {Restore: "restore", Move: "move", Copy: "copy", Delete: "delete"}
_BATCH_CHARACTERS = 16
# A step with more text than this counts as several, so that a commit stays within a transaction's size.
_TEXT_BYTES_PER_STEP = 300


def edit(session: Session, wanted: Wanted, waiting: Waiting) -> Edited:
    drafted: list[tuple[Operation, Sequence[Entry]]] = []

    def begin(draft: Draft, begun: Operation) -> None:
        draft.require_open()
        if not isinstance(wanted, Delete):
            draft.require_records()
        fixed = _fixed(session, wanted, begun.after)
        steps = edit_steps.of(session, fixed, begun.after)
        if len(_in_commits(session, steps)) <= 1:
            _draft(session, draft, begun, fixed, steps, is_strict=True)
            operation.finish(draft, begun)
            drafted.append((begun, draft.entries))
            return
        draft.require_no_edit()
        draft.require_quota(files=(writes := sum(bool(step.written) for step in steps)), size=0)
        draft.head.reserved_versions = writes
        draft.head.editing, begun.wanted = begun.operation_id, fixed.model_dump_json()
        draft.start_job("edit", begun.operation_id)

    done = operation.run(session, wanted, waiting, begin)
    # If this request's own draft was the whole edit, the log need not be read back.
    own = (entries for begun, entries in drafted if begun is done)
    return _result(done, next(own, session.log.entries(done.after, done.through)))


def _fixed(session: Session, wanted: Wanted, base: int) -> Wanted:
    """With no checkpoint's name or linked folder, since either may change while the job runs."""
    if isinstance(wanted, Restore):
        given = wanted.model_dump(include={"at", "keep_after"}, exclude_none=True)
        return wanted.model_copy(update={name: points.sequence_of(session, at) for name, at in given.items()})
    lists = {name: as_list(each) for name, each in wanted.model_dump(include={"source", "path"}).items()}
    named = [path for each in lists.values() for path in each]
    for path in named:
        paths.require_safe(path)
    resolve = paths.all_followed if isinstance(wanted, Copy) and wanted.follow else paths.in_real_folders
    real = dict(zip(named, resolve(session, named, base), strict=True))
    resolved = {name: [real[path] for path in each] for name, each in lists.items()}
    try:
        require_few(list(resolved.values()))
    except ValueError as error:
        raise Refusal(Code.LIMIT_EXCEEDED, f"With their links followed, {error}.") from None
    return wanted.model_copy(update=resolved)


def _perform(session: Session, begun: Operation) -> None:
    [kind] = (each for each in _ACTIONS if each.__name__ == begun.kind)
    wanted = kind.model_validate_json(begun.wanted or "")
    steps = edit_steps.of(session, wanted, begun.after)
    if begun.through == begun.after:
        # A trial of the whole, so that a refusal comes before anything is written.
        trial = Draft(session.service, session.head)
        growth = _draft(session, trial, begun.model_copy(), wanted, steps, is_strict=True)

        def reserve(draft: Draft) -> None:
            if draft.head.editing == begun.operation_id and growth > draft.head.reserved_live_bytes == 0:
                Ledger(session, draft, {}).draft.require_live_bytes(growth)
                draft.head.reserved_live_bytes = growth

        session.commit(reserve)

    def plan(draft: Draft, some: Sequence[Step]) -> None:
        if not (current := operation.load(session, begun.operation_id)).is_done:
            _draft(session, draft, current, wanted, some, is_strict=False)

    for some in _in_commits(session, steps):
        session.commit(partial(plan, some=some), queued=True)

    def finish(draft: Draft) -> None:
        if not (current := operation.load(session, begun.operation_id)).is_done:
            current.through = draft.head.sequence
            operation.finish(draft, current)

    session.commit(finish)


def _in_commits(session: Session, steps: Sequence[Step]) -> list[list[Step]]:
    def weight(step: Step) -> int:
        text = f"{step.paths}{step.source.target}{step.source.description}{step.source.extra}"
        return 1 + len(text.encode()) // _TEXT_BYTES_PER_STEP

    return list(runs(steps, weight, session.service.tunables.edit_steps))


def _draft(
    session: Session,
    draft: Draft,
    begun: Operation,
    wanted: Wanted,
    steps: Sequence[Step],
    *,
    is_strict: bool,
) -> int:
    """With `is_strict`, a step that cannot be taken refuses them all. Otherwise another writer has won.

    Returns the most by which the present files have grown after any step.
    """
    ids = {path: draft.head.path_id(path) for step in steps for path in step.paths}
    found = session.index.find(map(id_key, ids.values()))
    if draft.head.purged_at > begun.after:
        steps = _unpurged(session, steps)
    ledger = Ledger(session, draft, {hash_key(step.source.content.sha256): step.source for step in steps})
    author = Author(wanted.node_id, _batch(begun), _ACTIONS[type(wanted)])
    tree = Tree(session, ids, found, ledger=ledger, author=author)
    writes = {step.written.relative_path: step.written.form == "folder" for step in steps if step.written}
    tree.load(path for path in writes if not (now := tree.current(path)) or now.form)
    held = reserved.among(session, writes)
    peak = 0
    for step in steps:
        has_changed = any(
            (latest := tree.latest(path)) and latest.sequence > begun.after for path in step.paths
        )
        if has_changed:
            continue
        if step.written and (
            refusal := _obstacle(tree, wanted, step.written, is_reserved=step.written.path in held)
        ):
            if is_strict:
                raise refusal
            continue
        if step.written and not _is_there(tree, step.written):
            tree.add(replace(step.written))
        if step.deletes_source:
            tree.remove(step.source)
        peak = max(peak, ledger.growth)
    if draft.head.editing == begun.operation_id:
        draft.head.reserved_versions -= draft.head.versions - session.head.versions
        # What its deletions free stays reserved too, for its later writes.
        left = draft.head.reserved_live_bytes - ledger.growth
        draft.head.reserved_live_bytes = max(0, left)
        # Another writer may have kept a file that it was to delete. The trial comes before any is reserved.
        if not is_strict:
            draft.require_live_bytes(-left, are_counted=True)
    else:
        ledger.require_quota()
    if draft.entries:
        begun.through = draft.head.sequence
        draft.put(begun)
    return peak


def _unpurged(session: Session, steps: Sequence[Step]) -> list[Step]:
    """Each version is looked up, since a purge under the file's other name leaves no mark on this path."""
    sources = [(step.source.attachment_id, step.source.version) for step in steps]
    found = session.index.find(key for each in sources for key in (id_key(each[0]), version_key(*each)))
    return [
        step
        for step, (attachment_id, version) in zip(steps, sources, strict=True)
        if (entry := points.version(session, found[id_key(attachment_id)], version)) and entry.blob
    ]


def _is_there(tree: Tree, written: FileEntry) -> bool:
    """A move always makes a version, since that is what records where the file came from."""
    current = tree.current(written.relative_path)
    return current is not None and current.is_same_as(written) and not written.came_from


def _obstacle(tree: Tree, wanted: Wanted, written: FileEntry, *, is_reserved: bool) -> Refusal | None:
    path, is_folder = written.relative_path, written.form == "folder"
    if is_reserved:
        return unusable(path, "it is reserved for an upload")
    if clash := tree.clash(path, is_folder=is_folder):
        return file_and_folder(clash)
    if isinstance(wanted, Copy) and (current := tree.current(path)):
        if (current.form == "folder") != is_folder:
            return file_and_folder(path)
        if not (wanted.overwrite or is_folder):
            return Refusal(Code.PATH_CONFLICT, f"'{path}' is already there, and `overwrite` is false.")
    return None


def _batch(begun: Operation) -> str:
    return begun.operation_id[:_BATCH_CHARACTERS]


def _result(done: Operation, entries: Iterable[Entry]) -> Edited:
    changes: dict[str, str] = {}
    conflicts = set()
    for entry in entries:
        if isinstance(entry, FileEntry) and entry.path:
            if entry.batch != _batch(done):
                conflicts.add(entry.path)
            else:
                # A path that changes type is deleted and then created.
                changes[entry.path] = "updated" if entry.path in changes else entry.change
    created, updated, deleted = (
        sorted(path for path, change in changes.items() if change == each)
        for each in ("created", "updated", "deleted")
    )
    return Edited(
        previous=done.after,
        cursor=done.through,
        created=created,
        updated=updated,
        deleted=deleted,
        conflicts=sorted(conflicts),
    )


EDIT = operation.task(_perform)
