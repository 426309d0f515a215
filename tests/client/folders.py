"""Making and comparing folders."""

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
