"""Input files, the same on every run, and their hashes."""

import hashlib
import random
from collections.abc import Iterable
from pathlib import Path

MIB = 1024 * 1024


def write_random(path: Path, size: int) -> Path:
    """Incompressible bytes that depend only on the file's name."""
    source = random.Random(path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for offset in range(0, size, MIB):
            file.write(source.randbytes(min(MIB, size - offset)))
    return path


def sha256_of(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def hashes_in(folder: Path) -> dict[str, str]:
    """Each file's SHA-256, by its path within the folder."""
    hashes = {}
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            hashes[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
