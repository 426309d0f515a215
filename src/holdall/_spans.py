"""Small files that lie close together in one object, and so can share a range request."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, Self

from holdall._disk.drafts import Packed
from holdall._objects import Objects
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.runs import neighbours
from holdall_service.protocol.workspaces import WorkspaceFile

SPAN_BYTES = MIB
SPANS_IN_FLIGHT = 16
# Reading over a gap this small is quicker than another request.
_GAP_BYTES = 256 * KIB


class Span(NamedTuple):
    """A byte range of one object in the bucket, and the files that lie in it."""

    object: str
    start: int
    stop: int
    files: list[WorkspaceFile]

    @classmethod
    def of(cls, files: list[WorkspaceFile]) -> Self:
        return cls(files[0].object, files[0].offset, max(each.offset + each.length for each in files), files)

    async def read(self, objects: Objects) -> memoryview | bytes:
        return await objects.read(self.object, self.start, self.stop) if self.stop > self.start else b""

    def packed(self, data: memoryview | bytes, file: WorkspaceFile) -> Packed:
        """One file's part of what `read` gave."""
        start = file.offset - self.start
        return bytes(data[start : start + file.length]), file.deflated, file.size, file.sha256


def close_together(files: Iterable[WorkspaceFile]) -> Iterator[list[WorkspaceFile]]:
    return neighbours(files, attrgetter("object", "offset", "length"), gap=_GAP_BYTES, widest=SPAN_BYTES)
