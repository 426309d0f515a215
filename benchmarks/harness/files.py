"""Input files, the same on every run, and their hashes."""

import hashlib
import os
import random
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

MIB = 1024 * 1024
_SOURCES, _SOURCE_BYTES = 5000, 10_000
_PACKAGES = Path(sysconfig.get_path("purelib"))


def write_random(path: Path, size: int) -> Path:
    """Incompressible bytes that depend only on the file's name."""
    source = random.Random(path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for offset in range(0, size, MIB):
            file.write(source.randbytes(min(MIB, size - offset)))
    return path


def write_sources(folder: Path, count: int) -> Path:
    """Real Python files of the installed packages, 10 KB on average.

    Past 5,000 they repeat, each time in another folder and with another last line.
    """
    chosen = _chosen_sources()
    for number in range(count):
        turn, source = number // len(chosen), chosen[number % len(chosen)]
        target = folder / f"copy{turn}" / source.relative_to(_PACKAGES)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes() + (b"\n# %d\n" % turn if turn else b""))
    return folder


@cache
def _chosen_sources() -> list[Path]:
    candidates = sorted(_PACKAGES.rglob("*.py"))
    random.Random(0).shuffle(candidates)
    chosen, total = [], 0
    for path in candidates:
        size = path.stat().st_size
        # Takes a file only if the average size stays near `_SOURCE_BYTES`.
        if (
            abs(total + size - _SOURCE_BYTES * (len(chosen) + 1)) < 50 * _SOURCE_BYTES
            and len(chosen) < _SOURCES
            # A push would skip a file that holds a private key, and the peers would not.
            and b"PRIVATE KEY" not in path.read_bytes()
        ):
            chosen.append(path)
            total += size
    return chosen


def sha256_of(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def hashes_in(folder: Path) -> dict[str, str]:
    """Each file's SHA-256, by its path within the folder."""
    hashes = {}
    for parent, folders, names in os.walk(folder):
        within = Path(parent).relative_to(folder)
        if not within.parts and ".holdall" in folders:
            folders.remove(".holdall")
        for name in names:
            with Path(parent, name).open("rb", buffering=0) as file:
                hashes[(within / name).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
