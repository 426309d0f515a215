"""Noticing that a mounted subfolder is missing, which looks just as if its files had been deleted."""

import os
import re
from contextlib import suppress
from pathlib import Path

from holdall._workspace.local import Local
from holdall._workspace.reports import Skipped
from holdall_service.protocol.paths import all_folders_of, unsafe_because

_REASON = "it was a mounted folder, which is missing now: mount it again, or use force"


def missing(local: Local, *, force: bool) -> list[Skipped]:
    """The mounts that have disappeared along with known files. Also updates the state's list of mounts.

    A mount that has disappeared is forgotten instead with `force`, or if no file is missing.
    """
    state, now = local.state, _mounted(local)
    lost = []
    for mount, device in state.mounts.items():
        if now.get(mount) != device and not force:
            gone = [not local.root.stamp(path) for path in state.files if path.startswith(f"{mount}/")]
            # The same volume may come back as another device.
            if gone and (all(gone) if mount in now else any(gone)):
                lost.append(mount)
    changed = {
        each: now.get(each) for each in {*now, *state.mounts} if now.get(each) != state.mounts.get(each)
    }
    state.update(mounts={mount: device for mount, device in changed.items() if mount not in lost})
    return [Skipped(mount, _REASON) for mount in lost]


def _mounted(local: Local) -> dict[str, int]:
    root, devices = os.path.realpath(local.folder), {}
    try:
        # Unlike `ismount`, this knows a bind mount within one file system.
        table = Path("/proc/self/mountinfo").read_bytes().splitlines()
    except OSError:
        mounts = [each for each in all_folders_of(local.state.files) if os.path.ismount(f"{root}/{each}")]
    else:
        points = (
            re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each.split()[4]) for each in table
        )
        mounts = [each[len(root) + 1 :] for each in map(os.fsdecode, points) if each.startswith(f"{root}/")]
    for mount in mounts:
        with suppress(OSError):
            if not unsafe_because(mount):
                devices[mount] = Path(root, mount).lstat().st_dev
    return devices
