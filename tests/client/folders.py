"""Making and comparing folders."""

import os
import stat
from pathlib import Path


def fill(folder, files):
    for path, data in files.items():
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_bytes(data)


def contents(folder):
    """Each file's bytes and exec bit, by path."""
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in Path(folder).rglob("*")
        if path.is_file() and ".holdall" not in path.parts
    }


def everything(folder, *, times=False):
    """Each file's bytes, link's target or None for a folder, with its mode, by path."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if each != ".holdall"]
        for path in (Path(parent, name) for name in folders + files):
            status = path.lstat()
            held = str(path.readlink()) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            facts = held, stat.S_IMODE(status.st_mode)
            has_time = times and (held is not None or not any(path.iterdir()))
            found[path.relative_to(folder).as_posix()] = (*facts, status.st_mtime_ns) if has_time else facts
    return found


def stored(session):
    """Each workspace file's bytes, by path."""
    listed = session.listing().attachments.items()
    return {record.extra["relative_path"]: session.read(key) for key, record in listed}
