"""Any order of operations, some of them struck by a fault, against the mirror's account."""

from collections import Counter
from contextlib import ExitStack

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.faults import injection, past, promises
from tests.faults.injection import Strike, intercepting
from tests.faults.trials import ALL_FAULTS
from tests.support.backstage import HOUR
from tests.support.samples import noise
from tests.support.tenants import refusal, written

# Few, so that files share their bytes and paths come back.
CONTENTS = st.sampled_from([noise(48, 1), noise(48, 2), b"some text\n" * 200])
PATHS = st.sampled_from(["first.bin", "src/second.bin", "src/third.bin"])
FAULT_KINDS = st.sampled_from([injection.killed_after, injection.killed_before, injection.failed_after])
FAULTS = st.tuples(FAULT_KINDS, st.integers(1, 5))
# Far enough to reach the commits of a worker.
LATE_FAULTS = st.tuples(FAULT_KINDS, st.integers(1, 12))
PLACES = st.integers(0, 40)
# No name is ever both a file's and a folder's.
FOLDERS = ["src", "lib"]
FILES = ["first.bin", "moved.bin", "src/second.bin", "lib/second.bin"]
RULES = st.sampled_from([{"keep_versions": 1}, {"keep_versions": 2}, {"older_than": HOUR}])


def one_of(choices, place):
    return list(choices)[place % len(choices)]


def when(*states):
    return precondition(lambda machine: machine.session.state in states)


class Session(RuleBasedStateMachine):
    YOUTH = 2
    """A session is not closed until it has more events than this."""

    def __init__(self, world, tally):
        super().__init__()
        self.world, self.tally, self._trial = world, tally, ExitStack()
        self._trial.enter_context(world.trial())
        tally["examples"] += 1

    def teardown(self):
        self._trial.close()

    def step(self, action, fault, *arguments, **options):
        strike = Strike(fault[0], lambda call: call.writes, fault[1])
        with intercepting(self.world.stack, strike):
            result = action(*arguments, **options)
        self.tally.update({action.__name__: 1, "faults": strike.has_struck})
        self.world.check()
        return result

    def ids(self, keep):
        return [file_id for file_id, file in self.session.files.items() if keep(file)]

    @initialize(clean_on_close=st.booleans(), content=CONTENTS)
    def create(self, clean_on_close, content):
        self.session = self.world.session(clean_on_close=clean_on_close)
        self.session.form("opening.bin", content)
        self.archived_at = 0

    @when("open")
    @rule(content=CONTENTS, by_form=st.booleans(), fault=FAULTS)
    def upload(self, content, by_form, fault):
        send = self.session.form if by_form else self.session.upload
        self.step(send, fault, f"upload-{len(self.session.files)}.bin", content)

    @when("open")
    @rule(
        contents=st.dictionaries(PATHS, CONTENTS | st.none(), min_size=1), stage=st.booleans(), fault=FAULTS
    )
    def push(self, contents, stage, fault):
        self.session.take_listing()
        staged = [path for path, data in contents.items() if stage and data][:1]
        self.step(self.session.push, fault, contents, staged=staged)

    @when("open")
    @rule(cited=st.integers(0, 2), fault=FAULTS)
    def message(self, cited, fault):
        self.step(self.session.message, fault, "Hello", self.ids(lambda file: file.current)[::-1][:cited])

    @precondition(lambda machine: machine.ids(lambda file: file.known))
    @rule(place=st.integers(0, 5), fault=FAULTS)
    def purge(self, place, fault):
        self.step(self.session.purge, fault, one_of(self.ids(lambda file: file.known), place))

    @precondition(lambda machine: machine.archived_at < len(machine.session.events))
    @rule(fault=FAULTS)
    def archive(self, fault):
        self.archived_at = len(self.session.events)
        self.step(self.session.request_archive, fault)
        download = self.world.tenant.http.get(f"{self.session.session.path}/download")
        assert download.status_code == 200, download.text
        promises.check_archive(self.session, download.content)

    @precondition(lambda machine: machine.session.state == "open" and machine.session.now > machine.YOUTH)
    @rule(fault=FAULTS)
    def close(self, fault):
        self.step(self.session.close, fault)
        late = self.session.session.try_change(written("late.txt", b"late"))
        assert refusal(late) == (409, "session_closed")

    @precondition(
        lambda machine: machine.session.state == "closed" or machine.session.now > 3 * machine.YOUTH
    )
    @rule(fault=FAULTS, clean_on_close=st.booleans(), content=CONTENTS)
    def delete_and_start_again(self, fault, clean_on_close, content):
        self.step(self.session.delete, fault)
        self.create(clean_on_close, content)


def when_open_with(names):
    return precondition(lambda machine: machine.session.state == "open" and machine.present(names))


class SessionWithHistory(Session):
    YOUTH = 16
    # The other machine has it, and here it would take the turns of the rules below.
    upload = None

    def teardown(self):
        with self._trial:
            self.tally["folded"] += any(bool(each.stored().head.fold) for each in self.world.mirrors)
            self.world.check(every_point=True)

    def present(self, names):
        paths = past.state_at(self.session)
        return [name for name in names if any(past.is_in(path, name) for path in paths)]

    def point(self, place):
        return one_of(range(self.session.now, -1, -1), place)

    @initialize(clean_on_close=st.booleans(), content=CONTENTS)
    def create(self, clean_on_close, content):
        """With a past, so that a few steps reach far."""
        super().create(clean_on_close, content)
        paths = ["first.bin", "src/second.bin", "src/third.bin", "src/fourth.bin"]
        cited, *_ = self.session.push({path: noise(48, n) for n, path in enumerate(paths)})
        self.session.message("Hello", [cited])
        self.session.push({"first.bin": content, "src/second.bin": noise(48, 9)})
        self.world.settle()

    @when("open")
    @rule(place=PLACES, paths=st.sampled_from([None, None, FOLDERS[:1]]), fault=LATE_FAULTS)
    def restore(self, place, paths, fault):
        # A path that is not known is refused.
        self.step(self.session.restore, fault, self.point(place), paths and (self.present(paths) or None))

    @when_open_with(FOLDERS + FILES)
    @rule(place=PLACES, to=PLACES, keeps_source=st.booleans(), fault=LATE_FAULTS)
    def move_or_copy(self, place, to, keeps_source, fault):
        source = one_of(self.present(FOLDERS + FILES), place)
        path = one_of([each for each in (FOLDERS if source in FOLDERS else FILES) if each != source], to)
        self.step(self.session.copy_path if keeps_source else self.session.move, fault, source, path)

    @when_open_with(FOLDERS + FILES)
    @rule(place=PLACES, fault=LATE_FAULTS)
    def delete_path(self, place, fault):
        self.step(self.session.delete_path, fault, one_of(self.present(FOLDERS + FILES), place))

    @rule(name=st.sampled_from(["one", "two"]), place=PLACES, fault=FAULTS)
    def make_or_delete_a_checkpoint(self, name, place, fault):
        if name in self.session.checkpoints:
            self.step(self.session.delete_checkpoint, fault, name)
        else:
            self.step(self.session.checkpoint, fault, name, self.point(place))

    @precondition(lambda machine: machine.archived_at + 6 < machine.session.now)
    @rule(place=PLACES, fault=FAULTS)
    def archive(self, place, fault):
        self.archived_at, point = self.session.now, self.point(place)
        if not (is_lost := past.is_lost(self.session, point)):
            self.step(self.session.request_archive, fault, point)
        at = {"at": self.session.sequence_of(point)}
        download = self.world.tenant.http.get(f"{self.session.session.path}/download", params=at)
        assert download.status_code == (410 if is_lost else 200), download.text
        if not is_lost:
            promises.check_archive(self.session, download.content, point)

    @rule(kept=RULES, standing=st.booleans(), fault=LATE_FAULTS)
    def prune(self, kept, standing, fault):
        self.step(self.session.prune, fault, standing=standing, **kept)

    @rule(place=PLACES, history=st.booleans(), fault=LATE_FAULTS)
    def fork_and_go_on_there(self, place, history, fault):
        if fork := self.step(self.session.fork, fault, self.point(place), history=history):
            self.session.delete()
            self.session, self.archived_at = fork, 0


def explored(machine, world, *, examples, steps):
    tally = Counter()
    # Shrinking would take many minutes.
    chosen = settings(max_examples=examples, stateful_step_count=steps, phases=[Phase.generate])
    run_state_machine_as_test(lambda: machine(world, tally), settings=chosen)
    print(dict(tally))
    return tally


def test_any_order_of_edits_prunes_and_forks_keeps_the_promises(world, no_broadcasts, small_steps, adjust):
    adjust(unfolded_commits=2)
    tally = explored(SessionWithHistory, world, examples=40 if ALL_FAULTS else 10, steps=14)
    wanted = ("restore", "move", "copy_path", "delete_path", "checkpoint", "prune", "fork", "purge", "folded")
    assert all(tally[each] for each in wanted)


def test_any_order_of_operations_keeps_the_promises(world, no_broadcasts):
    tally = explored(Session, world, examples=20, steps=14)
    assert all(
        tally[each] for each in ("upload", "push", "message", "purge", "request_archive", "close", "delete")
    )
