"""Several folders write to one session."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from holdall import ConnectionFailed, LimitExceeded
from holdall.cli import main
from tests.client.folders import everything, fill, stored
from tests.client.relay import ends_with, lose_answer
from tests.support.samples import noise
from tests.support.tenants import MIB


@pytest.fixture
def diverged(here, there):
    """Both folders have edited report.md, and the first has pushed."""
    fill("a", {"report.md": b"base"})
    here.push()
    there.pull()
    fill("a", {"report.md": b"first"})
    fill("b", {"report.md": b"second"})
    here.push()


@pytest.mark.parametrize("mine", [b"second", noise(2 * MIB)], ids=["small", "large"])
def test_of_two_edits_both_are_kept_and_the_rest_goes_through(session, here, there, diverged, mine):
    fill("b", {"report.md": mine, "other": b"1"})
    pushed = there.push()
    [(path, kept_as)] = pushed.conflicts
    assert (path, "conflict" in kept_as, Path(kept_as).suffix) == ("report.md", True, ".md")
    assert (pushed.created, pushed.cursor) == (["other", kept_as], session.info().last_sequence)
    assert stored(session) == {"report.md": b"first", kept_as: mine, "other": b"1"}
    assert (there.push().conflicts, there.push().cursor) == ([], pushed.cursor)
    assert here.pull().skipped == there.pull().skipped == []
    assert everything("a") == everything("b")
    assert Path("b/report.md").read_bytes() == b"first"


def test_further_edits_go_to_the_same_copy_until_a_forced_push_wins(session, there, diverged):
    [conflict] = there.push().conflicts
    fill("b", {"report.md": b"third"})
    assert there.push().conflicts == [conflict]
    assert stored(session) == {"report.md": b"first", conflict.kept_as: b"third"}
    assert there.push(force=True).updated == ["report.md"]
    assert stored(session)["report.md"] == b"third"


def test_merging_and_removing_the_copy_holds_up_no_push(session, there, diverged):
    [(_, kept_as)] = there.push().conflicts
    fill("b", {"report.md": b"merged", "other": b"1"})
    there.pull()
    Path("b", kept_as).unlink()
    [(_, kept_as)] = there.push().conflicts
    assert stored(session) == {"report.md": b"first", kept_as: b"merged", "other": b"1"}


def test_a_step_reports_the_conflicts_of_an_early_publish(there, diverged):
    with there.step("n") as step:
        fill("b", {"report.md": b"third"})
        step.publish()
    assert [each.path for each in step.pushed.conflicts] == ["report.md"]


def test_a_forced_push_and_a_folder_that_never_synced_write_a_new_version(session, there, diverged):
    assert (there.push(force=True).conflicts, stored(session)) == ([], {"report.md": b"second"})
    fill("c", {"report.md": b"fresh"})
    assert (session.workspace("c").push().updated, stored(session)) == (
        ["report.md"],
        {"report.md": b"fresh"},
    )


def test_a_new_path_that_someone_else_made_first_is_a_conflict(session, here, there):
    there.pull()
    fill("a", {"new": b"first", "same": b"1"})
    fill("b", {"new": b"second", "same": b"1"})
    here.push()
    assert [each.path for each in there.push().conflicts] == ["new"]


def test_an_edit_and_a_deletion_are_both_reported(session, here, there):
    fill("a", {"x": b"1", "y": b"1"})
    here.push()
    there.pull()
    for folder, edited, removed in (("a", "x", "y"), ("b", "y", "x")):
        fill(folder, {edited: folder.encode()})
        Path(folder, removed).unlink()
    here.push()
    [spared, kept] = there.push().conflicts
    assert (spared, stored(session)) == (("x", None), {"x": b"a", kept.kept_as: b"b"})


@pytest.mark.slow
@pytest.mark.parametrize("theirs", ["out", "out/x"])
def test_watching_outlives_a_clash_of_file_and_folder(session, here, there, theirs):
    [mine] = {"out", "out/x"} - {theirs}
    fill("a", {theirs: b"theirs"})
    here.push()
    fill("b", {mine: b"mine", "report.md": b"1"})
    with closing(there.watch()) as pushes:
        [(path, kept_as)] = next(pushes).conflicts
        fill("b", {"later": b"2"})
        assert (path, next(pushes).created) == (mine, ["later"])
    assert stored(session) == {theirs: b"theirs", kept_as: b"mine", "report.md": b"1", "later": b"2"}
    assert here.pull().skipped == there.pull().skipped == []
    assert everything("a") == everything("b")


def test_a_conflict_is_reported_though_its_push_never_heard_of_it(session, there, diverged, relay):
    relay.on(ends_with("/changes"), lose_answer, times=99)
    with pytest.raises(ConnectionFailed):
        there.push()
    relay.heal()
    there.pull()
    [(_, kept_as)] = there.push().conflicts
    assert stored(session) == {"report.md": b"first", kept_as: b"second"}


def test_a_write_that_arrived_unheard_and_was_built_on_is_no_conflict(session, here, there, relay):
    fill("a", {"x": b"1"})
    relay.on(ends_with("/changes"), lose_answer, times=99)
    with pytest.raises(ConnectionFailed):
        here.push()
    relay.heal()
    there.pull()
    fill("b", {"x": b"2"})
    there.push()
    assert (here.push().conflicts, stored(session)) == ([], {"x": b"2"})
    assert here.pull().written == ["x"]


def test_a_folder_whose_state_is_damaged_replaces_nothing(session, there, diverged):
    [state] = Path("b/.holdall").glob("workspace-*")
    state.write_bytes(b"\0" * 100 + b"\n")
    assert [each.path for each in there.push().conflicts] == ["report.md"]


def test_registering_a_file_replaces_nobodys_work(session, there, diverged):
    result = there.register("report.md", description="Mine")
    assert stored(session) == {"report.md": b"first", result.kept_as: b"second"}


def test_large_files_that_do_not_fit_hold_up_no_small_ones(client):
    session = client.create_session(limits={"session_bytes": MIB})
    fill("a", {"large": noise(2 * MIB), "notes": b"1"})
    with pytest.raises(LimitExceeded, match="session_bytes"):
        session.workspace("a").push()
    assert stored(session) == {"notes": b"1"}


def test_the_commands_report_conflicts(session, environment, diverged, capsys):
    assert main(["push", session.id, "b", "--json"]) == 0
    [conflict] = json.loads(capsys.readouterr().out)["conflicts"]
    assert main(["run", session.id, "b", "--", "sh", "-c", "echo third > report.md"]) == 0
    printed = capsys.readouterr().err
    assert ("conflict at report.md" in printed, conflict["kept_as"] in printed) == (True, True)
    assert main(["push", session.id, "b", "--force"]) == 0
    assert stored(session)["report.md"] == b"third\n"
