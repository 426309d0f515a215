"""A pull of so many files that the reader process writes their drafts."""

import os
from pathlib import Path

import pytest

from holdall import CorruptDownload
from tests.client.folders import contents, everything, fill
from tests.client.relay import ALWAYS, is_download, rewrite

pytestmark = pytest.mark.slow


@pytest.fixture
def pushed(here):
    fill("a", {f"src/{number % 7}/{number}.txt": b"line %d\n" % number * number for number in range(600)})
    Path("a/src/1/1.txt").chmod(0o777)
    Path("a/src/2/2.txt").chmod(0o400)
    os.utime("a/src/3/3.txt", ns=(10**18,) * 2)
    here.push("node")


def test_they_come_back_exactly_and_with_one_request_to_the_api(pushed, there, relay):
    relay.heal()
    assert len(there.pull().written) == 600
    assert everything("b", times=True) == everything("a", times=True)
    assert sum(each.to_api for each in relay.requests) == 1
    assert there.push("node").updated == []


def test_wrong_bytes_are_never_written(pushed, there, relay):
    relay.on(is_download, rewrite(lambda body: body[:-20] + bytes(20)), times=ALWAYS)
    with pytest.raises(CorruptDownload):
        there.pull()
    assert contents("b").items() < contents("a").items()


def test_a_killed_pull_is_picked_up_exactly(pushed, there, session, stack, tenant, killable):
    job = stack.url, tenant.token(), session.id, "b", "pull"
    assert killable.run(*job, killed_at=250, counting={"os.rename"}) is None
    arrived = len(contents("b"))
    assert 0 < arrived < 600
    assert (len((again := there.pull()).written), again.skipped) == (600 - arrived, [])
    assert everything("b", times=True) == everything("a", times=True)
