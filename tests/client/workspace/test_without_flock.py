"""Folders on a file system that has no locks, as some network and FUSE mounts have not."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from holdall import HoldallError, LocalFileError
from holdall._locks import release, try_lock
from tests.client.relay import ALWAYS, cut_request

pytestmark = pytest.mark.timeout(60)

HOLD = """
import fcntl, os, pathlib, sys
from holdall._locks import try_lock

path, flock = pathlib.Path(sys.argv[1]), fcntl.flock

def flock_elsewhere(file, how):
    if os.path.samestat(os.fstat(file.fileno()), path.stat()):
        raise OSError(37, "No locks available")
    flock(file, how)

fcntl.flock = flock_elsewhere
held = try_lock(path)
print(bool(held), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def break_flock(monkeypatch):
    flock = fcntl.flock

    def under(folder, number=errno.ENOLCK):
        def refuse(file, how):
            if Path(f"/proc/self/fd/{file.fileno()}").readlink().is_relative_to(folder):
                raise OSError(number, os.strerror(number))
            flock(file, how)

        monkeypatch.setattr(fcntl, "flock", refuse)

    return under


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/a.txt").write_text("a")
    return tmp_path / "work"


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, errno.EACCES])
def test_a_push_and_a_pull_work(session, folder, tmp_path, break_flock, number):
    break_flock(tmp_path, number)
    session.workspace(folder).push()
    session.workspace(tmp_path / "other").pull()
    assert (tmp_path / "other/a.txt").read_text() == "a"


def test_processes_exclude_each_other_and_a_killed_one_leaves_the_lock_free(folder, break_flock):
    break_flock(folder)
    lock, pipes = folder / "lock", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, lock], env=os.environ | {"TMPDIR": str(folder)}, **pipes
    ) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert try_lock(lock) is None
        holder.kill()
    with try_lock(lock):
        assert try_lock(lock) is None
    release(try_lock(lock), last_step=lock.unlink)
    assert not lock.exists()


def test_a_held_lock_is_respected_where_it_shows_as_a_lack_of_permission(folder, monkeypatch):
    flock = fcntl.flock

    def as_on_smb(file, how):
        try:
            flock(file, how)
        except BlockingIOError:
            raise PermissionError(errno.EACCES, "Permission denied") from None

    monkeypatch.setattr(fcntl, "flock", as_on_smb)
    with try_lock(folder / "lock"):
        assert try_lock(folder / "lock") is None


def test_an_upload_is_resumed_from_its_note(session, relay, three_parts, tmp_path, break_flock):
    break_flock(tmp_path)
    relay.on(lambda request: request.part == 3, cut_request, times=ALWAYS)
    with pytest.raises(HoldallError):
        session.upload(three_parts)
    [pending] = session.pending_uploads()
    relay.heal()
    assert session.upload(three_parts).attachment_id == pending.upload_id


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_download_and_an_upload_work_and_leave_nothing(
    session, three_parts, tmp_path, break_flock, everywhere
):
    break_flock("/" if everywhere else tmp_path)
    stored = session.upload(three_parts)
    session.download(stored.attachment_id, "copy.bin")
    assert Path("copy.bin").read_bytes() == three_parts.read_bytes()
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"copy.bin", three_parts.name}


@pytest.mark.parametrize("verb", ["push", "pull"])
def test_where_nothing_can_be_locked_a_workspace_says_why(session, folder, break_flock, verb):
    break_flock("/")
    with pytest.raises(LocalFileError, match=r"cannot be locked.*/tmp.*No locks available"):
        getattr(session.workspace(folder), verb)()


def test_where_a_file_has_no_stable_identity_a_push_says_why(session, folder, monkeypatch):
    monkeypatch.setattr(os.path, "samestat", lambda *_: False)
    with pytest.raises(LocalFileError, match=r"cannot be locked.*inode"):
        session.workspace(folder).push()
