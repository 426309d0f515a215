"""What an edit, a prune and a fork should each do to a mirror.

Each may take several commits, in an order that is the service's choice. So `catch_up` looks at how far it has
got, and refuses anything that it should not have done. `finish` then requires the rest, and the right answer.
"""

from dataclasses import replace
from typing import NamedTuple

from holdall_service.items.entries import FileEntry
from tests.faults import past, storage
from tests.support.tenants import ok, refusal

PRUNED = 410, "pruned"


class Step(NamedTuple):
    """Done whole, or not at all if another writer comes first."""

    source: past.Held
    contents: dict
    """Bytes by path, or None to delete."""
    is_copy: bool = False


class Edit:
    def __init__(self, mirror, steps, *, is_refused=False):
        self._mirror, self._steps, self._is_refused = mirror, [] if is_refused else steps, is_refused
        self._began_at, self._own = len(mirror.events), {}
        self._id_of = mirror.stored().head.path_id

    @classmethod
    def restore(cls, mirror, point, folders):
        steps = [
            Step(then or now, {path: then and then.data})
            for path, (then, now) in past.differences(mirror, point).items()
            if not mirror.files[(then or now).file_id].is_upload
            and (folders is None or any(past.is_in(path, each) for each in folders))
        ]
        is_lost = past.is_in_the_gap(mirror, point) or any(each.source.is_pruned for each in steps)
        return cls(mirror, steps, is_refused=is_lost)

    @classmethod
    def of_all_in(cls, mirror, source, *, to=None, deleting):
        state, steps = past.state_at(mirror), []
        for path, held in state.items():
            if past.is_in(path, source):
                contents = {to + path.removeprefix(source): held.data} if to else {}
                if deleting or any(new not in state or state[new].data != held.data for new in contents):
                    steps.append(Step(held, contents | ({path: None} if deleting else {}), not deleting))
        return cls(mirror, steps)

    def _changed_by_others(self):
        events = self._mirror.events[self._began_at :]
        return {each[1] for each in events if each not in self._own and each[1] in self._mirror.files}

    @property
    def steps_left(self):
        taken = self._changed_by_others() | {file_id for _, file_id, _ in self._own}
        return [
            step
            for step in self._steps
            if step.source.version in self._mirror.files[step.source.file_id].known
            and taken.isdisjoint(map(self._id_of, step.contents))
        ]

    def catch_up(self):
        mirror = self._mirror
        allowed = {self._id_of(path): (path, step) for step in self.steps_left for path in step.contents}
        begun = []
        for _, file_id, *_ in mirror.stored().outlines()[len(mirror.events) :]:
            assert file_id in allowed, "an edit changed what it should have left"
            path, step = allowed.pop(file_id)
            data = step.contents[path]
            mirror.wrote(
                file_id, path, data, came_from=None if step.is_copy or data is None else step.source[:2]
            )
            self._own[mirror.events[-1]] = path
            begun.append(step)
        assert not any(step in begun for _, step in allowed.values()), "a file was half moved"

    def finish(self, response):
        self.catch_up()
        if self._is_refused:
            assert refusal(response) == PRUNED
            return None
        edited, mirror = ok(response), self._mirror
        assert self.steps_left == [], "an edit left a path undone"
        for change in ("created", "updated", "deleted"):
            paths = {path for event, path in self._own.items() if event[0] == change}
            # A purge takes a path's name out of the answer too.
            named = {path for path in paths if mirror.files[self._id_of(path)].known}
            assert named <= set(edited[change]) <= paths, f"an edit misreports what it {change}"
        done = {*self._own.values(), *edited["conflicts"]}
        for step in self._steps:
            is_purged = step.source.version not in mirror.files[step.source.file_id].known
            assert is_purged or done & step.contents.keys(), "an edit lost to a writer and did not say so"
        assert set(map(self._id_of, edited["conflicts"])) <= self._changed_by_others(), "a false conflict"
        return edited


class Prune:
    def __init__(self, mirror, rule):
        self._mirror, self._rule = mirror, rule
        self._due = past.droppable(mirror, **rule)
        self._versions = self._bytes = 0

    def catch_up(self):
        mirror = self._mirror
        dropped = {
            (each.attachment_id, each.version)
            for each in mirror.stored().entries
            if isinstance(each, FileEntry)
            and each.pruned
            and each.version in mirror.files[each.attachment_id].versions
        }
        assert dropped <= past.droppable(mirror, **self._rule), "a prune dropped what it should keep"
        before = mirror.stored_bytes
        mirror.drop(dropped)
        self._versions, self._bytes = (
            self._versions + len(dropped),
            self._bytes + before - mirror.stored_bytes,
        )

    def finish(self, response):
        self.catch_up()
        pruned = ok(response)
        assert not self._due & past.droppable(self._mirror, **self._rule), "a prune kept what it should drop"
        # A standing rule may do some of the work first.
        if not self._mirror.standing_rule:
            assert pruned == {"versions": self._versions, "bytes": self._bytes}, "a prune miscounts"
        return pruned


class Fork:
    def __init__(self, parent, session_id, point, *, history):
        self._parent, self._session_id, self._history = parent, session_id, history
        self._point = len(parent.events) if point is None else point
        self._child = None

    def catch_up(self):
        """The fork is of the parent as it is when the fork appears."""
        parent = self._parent
        if self._child or not storage.has_head(parent.tenant.name, self._session_id):
            return
        assert parent.state != "deleted", "a deleted session was forked"
        assert not past.is_lost(parent, self._point), "a pruned state was forked"
        child = self._child = type(parent)(
            parent.world, self._session_id, clean_on_close=parent.clean_on_close
        )
        events = parent.events[: self._point]
        child.standing_rule = parent.standing_rule
        child.messages = parent.messages[: sum(each[0] == "message" for each in events)]
        child.purged = parent.purged + [
            (file.name, data) for file in parent.files.values() for data in file.known.values()
        ]
        self._inherit(events, self._inherited_versions(events))

    def _inherited_versions(self, events):
        parent = self._parent
        if self._history:
            wanted = {each[1:] for each in events}
        else:
            current = {each[:2] for each in past.state_at(parent, self._point).values()}
            wanted = current | past.cited_by(self._child.messages)
        return {
            (file_id, version)
            for file_id, file in parent.files.items()
            for version in file.known
            if (file_id, version) in wanted and not file.is_cleaned
        }

    def _inherit(self, events, inherited):
        """The fork's log may also have events of its own, so that it replays to the same state."""
        parent, child = self._parent, self._child
        stored = child.stored()
        child.events = stored.outlines()

        def substance(outlines):
            return [each[1:] for each in outlines if each[0] not in ("deleted", "session")]

        expected = [each for each in events if each[0] == "message" or each[1:] in inherited]
        assert substance(child.events) == substance(expected), "a fork's events are not those inherited"
        for file_id, version in {
            each[1]: each[2] for each in child.events if each[1] in parent.files
        }.items():
            file = parent.files[file_id]
            own = {each for owner, each in inherited if owner == file_id}
            child.files[file_id] = replace(
                file,
                version=version,
                is_cleaned=False,
                versions={each: file.versions[each] for each in own & file.versions.keys()},
                pruned={each: file.pruned[each] for each in own & file.pruned.keys()},
                ended_at=dict(file.ended_at),
                came_from={
                    each: source
                    for each, source in file.came_from.items()
                    if each in own and source in inherited
                },
                moved_to={
                    each: to for each, to in file.moved_to.items() if self._history and to in inherited
                },
                renamed_from={
                    each: file.renamed_from[each] for each in own & file.renamed_from.keys() if self._history
                },
                purges=set(),
            )
        assert past.state_at(child) == past.state_at(parent, self._point), "a fork is not its parent's state"
        if not self._history or any(parent.gap):
            child.gap = stored.head.gap
        had = [past.state_at(parent, each) for each in past.points_of(parent) if each <= self._point]
        assert all(past.state_at(child, each) in had for each in past.points_of(child)), (
            "a fork has a state that its parent never had"
        )

    def finish(self, response):
        self.catch_up()
        if self._parent.state == "deleted":
            assert refusal(response) == (404, "session_not_found")
        elif self._child:
            assert ok(response, 201)["session_id"] == self._session_id
        else:
            assert past.is_lost(self._parent, self._point), f"the fork is absent: {response.text}"
            assert refusal(response) == PRUNED
        return self._child
