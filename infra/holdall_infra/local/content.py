"""An object's bytes as ranges of files, so that joining, copying and slicing them reads nothing."""

import hashlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_PIECE_BYTES = 1024 * 1024


class Extent(NamedTuple):
    file: str
    offset: int
    size: int


@dataclass(frozen=True)
class Content:
    folder: Path
    extents: tuple[Extent, ...]

    @classmethod
    def saved(cls, folder: Path, data: bytes) -> "Content":
        name = secrets.token_hex(16)
        (folder / name).write_bytes(data)
        return cls(folder, (Extent(name, 0, len(data)),))

    @property
    def etag(self) -> str:
        """Files are never rewritten, so their names identify the bytes."""
        return hashlib.blake2s(repr(self.extents).encode(), digest_size=16).hexdigest()

    def __len__(self) -> int:
        return sum(extent.size for extent in self.extents)

    def __getitem__(self, wanted: slice) -> "Content":
        start, stop, _ = wanted.indices(len(self))
        extents = []
        for file, offset, size in self.extents:
            if (first := max(start, 0)) < (end := min(stop, size)):
                extents.append(Extent(file, offset + first, end - first))
            start, stop = start - size, stop - size
        return Content(self.folder, tuple(extents))

    def pieces(self) -> Iterator[bytes]:
        for file, offset, size in self.extents:
            with (self.folder / file).open("rb") as source:
                source.seek(offset)
                for start in range(0, size, _PIECE_BYTES):
                    yield source.read(min(_PIECE_BYTES, size - start))
