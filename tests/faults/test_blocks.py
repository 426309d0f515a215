"""Versions in blocks, each step with its AWS calls failing."""

from functools import partial

import pytest

from tests.faults import trials
from tests.support.patches import BLOCK

pytestmark = pytest.mark.usefixtures("small_steps")
under_every_fault = partial(trials.under_every_fault, most=16)


def version(first):
    """Just over 1 MiB that deflates to little. Only the first block differs between versions."""
    return b"".join((b"block %d. " % each * BLOCK)[:BLOCK] for each in (first, *range(1, 17)))


def with_two_versions(world):
    session = world.session()
    for first in (100, 200):
        [file_id] = session.push({"app.db": version(first)}, patched=["app.db"])
    return session, file_id


@under_every_fault
def test_a_version_as_a_patch(world):
    session, _ = with_two_versions(world)
    yield
    session.push({"app.db": version(300)}, patched=["app.db"])


@under_every_fault
def test_pruning_a_version_that_shares_blocks(world):
    session, _ = with_two_versions(world)
    yield
    session.prune(keep_versions=1)


@under_every_fault
def test_purging_a_file_whose_copy_shares_blocks(world):
    session, file_id = with_two_versions(world)
    session.copy_path("app.db", "copy.db")
    yield
    session.purge(file_id)


@under_every_fault
def test_forking_a_version_that_shares_blocks(world):
    session, _ = with_two_versions(world)
    yield
    session.fork()
