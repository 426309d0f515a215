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

from tests.faults import injection, promises
from tests.faults.injection import Strike, intercepting
from tests.support.samples import noise
from tests.support.tenants import refusal, written

# Few, so that files share their bytes and paths come back.
CONTENTS = st.sampled_from([noise(48, 1), noise(48, 2), b"some text\n" * 200])
PATHS = st.sampled_from(["first.bin", "src/second.bin", "src/third.bin"])
FAULTS = st.tuples(
    st.sampled_from([injection.killed_after, injection.killed_before, injection.failed_after]),
    st.integers(1, 5),
)


def when(*states):
    return precondition(lambda machine: machine.session.state in states)


class Session(RuleBasedStateMachine):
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

    @precondition(lambda machine: machine.ids(lambda file: file.versions))
    @rule(place=st.integers(0, 5), fault=FAULTS)
    def purge(self, place, fault):
        ids = self.ids(lambda file: file.versions)
        self.step(self.session.purge, fault, ids[place % len(ids)])

    @precondition(lambda machine: machine.archived_at < len(machine.session.events))
    @rule(fault=FAULTS)
    def archive(self, fault):
        self.archived_at = len(self.session.events)
        self.step(self.session.request_archive, fault)
        download = self.world.tenant.http.get(f"{self.session.session.path}/download")
        assert download.status_code == 200, download.text
        promises.check_archive(self.session, download.content)

    @precondition(lambda machine: machine.session.state == "open" and len(machine.session.events) > 2)
    @rule(fault=FAULTS)
    def close(self, fault):
        self.step(self.session.close, fault)
        late = self.session.session.try_change(written("late.txt", b"late"))
        assert refusal(late) == (409, "session_closed")

    @precondition(lambda machine: machine.session.state == "closed" or len(machine.session.events) > 6)
    @rule(fault=FAULTS, clean_on_close=st.booleans(), content=CONTENTS)
    def delete_and_start_again(self, fault, clean_on_close, content):
        self.step(self.session.delete, fault)
        self.create(clean_on_close, content)


def test_any_order_of_operations_keeps_the_promises(world, no_broadcasts):
    tally = Counter()
    # Shrinking would take many minutes.
    chosen = settings(max_examples=20, stateful_step_count=14, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Session(world, tally), settings=chosen)
    print(dict(tally))
    assert all(
        tally[each] for each in ("upload", "push", "message", "purge", "request_archive", "close", "delete")
    )
