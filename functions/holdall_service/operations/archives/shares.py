"""A share of a build: work that any worker can do, in bounded memory, and that is safe to do again."""

import threading
from collections import defaultdict
from functools import partial
from typing import Annotated, Literal

from isal import isal_zlib
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from holdall_service.aws.bucket import Bucket, StoredPart
from holdall_service.aws.concurrency import in_parallel
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.runs import neighbours
from holdall_service.zips.plan import Part, Range

_PARTS_IN_MEMORY_BYTES = 32 * MIB
# Reading over a gap this small is quicker than another request.
_GAP_BYTES = 64 * KIB
_SPAN_BYTES = 8 * MIB
_READERS = 32


class _Share(BaseModel):
    model_config = ConfigDict(val_json_bytes="base64")


class Deflating(_Share):
    """Slices of files. Each is deflated alone, and a file's slices join into one stream."""

    kind: Literal["deflating"] = "deflating"
    slices: list[tuple[Range, bool]]
    """Each range, and whether it is the last slice of its file."""
    key: str

    def deflated(self, bucket: Bucket) -> list[bytes]:
        def deflate(each: tuple[Range, bool]) -> bytes:
            source, is_last = each
            deflater = isal_zlib.compressobj(2, wbits=-isal_zlib.MAX_WBITS)
            packed = deflater.compress(bucket.read_range(*source))
            return packed + deflater.flush(isal_zlib.Z_FINISH if is_last else isal_zlib.Z_FULL_FLUSH)

        return in_parallel(deflate, self.slices)

    def run(self, bucket: Bucket) -> list[int]:
        """Stores the deflated slices end to end, and returns their sizes."""
        packed = self.deflated(bucket)
        sizes, joined = [len(each) for each in packed], b"".join(packed)
        packed.clear()
        bucket.put(self.key, joined)
        return sizes


class Uploading(_Share):
    kind: Literal["uploading"] = "uploading"
    parts: list[Part]
    key: str
    multipart_id: str

    def run(self, bucket: Bucket) -> list[StoredPart]:
        # Parts that were read together would share the link, and none could be sent until all had arrived.
        reading = threading.Lock()

        def upload(part: Part) -> StoredPart:
            with reading:
                data = _assemble(bucket, part)
            stored = bucket.put_part(self.key, self.multipart_id, part.number, data)
            # botocore's request lingers in a reference cycle, and would keep the bytes with it.
            data.clear()
            return stored

        at_once = max(1, _PARTS_IN_MEMORY_BYTES // max(part.size for part in self.parts))
        return in_parallel(upload, self.parts, workers=min(at_once, 6))


Share = Deflating | Uploading
SHARE: TypeAdapter[Share] = TypeAdapter(Annotated[Share, Field(discriminator="kind")])


def _assemble(bucket: Bucket, part: Part) -> bytearray:
    data = bytearray(part.size)
    places: dict[Range, list[int]] = defaultdict(list)
    at = 0
    for piece in part.pieces:
        if isinstance(piece, Range):
            places[piece].append(at)
            at += piece.size
        else:
            data[at : at + len(piece)] = piece
            at += len(piece)
    spans = list(neighbours(places, lambda each: each, gap=_GAP_BYTES, widest=_SPAN_BYTES))
    in_parallel(partial(_fill, bucket, data, places), spans, workers=_READERS)
    return data


def _fill(bucket: Bucket, data: bytearray, places: dict[Range, list[int]], run: list[Range]) -> None:
    start, stop = run[0].offset, max(each.offset + each.size for each in run)
    span = memoryview(bucket.read_range(run[0].key, start, stop - start))
    for each in run:
        for at in places[each]:
            data[at : at + each.size] = span[each.offset - start : each.offset - start + each.size]
