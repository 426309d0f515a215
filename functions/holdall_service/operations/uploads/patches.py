"""Verifying an upload that is a patch: new blocks, and runs of the blocks of an earlier version, its base.

The whole version is hashed from the bytes that will be stored. Each window's new blocks become one pack.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from zlib_ng import zlib_ng

from holdall_service.aws.bucket import Missing
from holdall_service.aws.concurrency import in_order
from holdall_service.content.examination import examine
from holdall_service.items.entries import Blob
from holdall_service.items.work import UploadItem
from holdall_service.operations.files import block_files
from holdall_service.operations.store.service import Service
from holdall_service.protocol import blocks
from holdall_service.protocol.blocks import Block
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import MIB
from holdall_service.protocol.runs import runs

# Each small change leaves a few blocks in a pack of their own. Once a window needs more small reads than
# this, their blocks are stored again together, so that many versions do not make reading slow.
_SMALL_READ_BYTES, _MOST_SMALL_READS = MIB, 6
_EMPTY_BLOCK = b"\x00\x00\x00\xff\xff"


class _New(NamedTuple):
    size: int
    packed: bytes


class _Window(NamedTuple):
    rows: list[Block]
    content: bytes


def base_is_gone() -> Refusal:
    return Refusal(
        Code.BASE_NOT_FOUND, "The session does not have this patch's base as blocks. Send one with no base."
    )


def applied(service: Service, upload: UploadItem, patch: Iterable[bytes]) -> Blob | Refusal:
    """Safe to repeat, since the same patch gives the same objects. Raises `Missing` if the patch is."""
    assert upload.declared
    rows: list[Block] = []

    def store(numbered: tuple[int, list[Block | _New]]) -> _Window:
        return _stored(service, upload.sid, blocks.pack_name(upload.upload_id, numbered[0]), numbered[1])

    def contents(pieces: Iterable[Block | _New]) -> Iterator[bytes]:
        windows = enumerate(runs(pieces, lambda each: each.size, block_files.WINDOW_BYTES))
        for window in in_order(store, windows, ahead=block_files.WINDOWS_AHEAD):
            rows.extend(window.rows)
            yield window.content

    try:
        pieces = _bounded(_pieces(_Input(patch), _base_of(service, upload)), upload.declared.size)
        blob = Blob(**examine(contents(pieces))._asdict(), object_id=upload.upload_id)
    except Refusal as refusal:
        if refusal.code == Code.BUSY:
            raise
        return refusal
    table = blocks.table_of(rows)
    service.bucket.create(block_files.table_key(upload.sid, upload.upload_id), table)
    new = (each for each in rows if blocks.upload_of(each.pack) == upload.upload_id)
    return replace(
        blob,
        compressible=None,
        deflated_size=sum(each.packed_size for each in rows) + len(blocks.LAST_BLOCK),
        new_block_bytes=len(table) + block_files.charged(new),
    )


def _base_of(service: Service, upload: UploadItem) -> list[Block] | None:
    try:
        return block_files.table(service.bucket, upload.sid, upload.base.object_id) if upload.base else None
    except Missing:
        return None


class _Input:
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)
        self._held = bytearray()

    def has(self, size: int) -> bool:
        while len(self._held) < size and (piece := next(self._pieces, None)) is not None:
            self._held += piece
        return len(self._held) >= size

    def take(self, size: int) -> bytes:
        if not self.has(size):
            raise _malformed("it ends within a record")
        taken = bytes(memoryview(self._held)[:size])
        del self._held[:size]
        return taken


def _pieces(patch: _Input, base: list[Block] | None) -> Iterator[Block | _New]:
    while patch.has(1):
        kind, first, second = blocks.RECORD.unpack(patch.take(blocks.RECORD.size))
        if (
            kind == blocks.NEW
            and 0 < first <= blocks.MOST_BYTES
            and second <= first + blocks.MOST_GROWTH_BYTES
        ):
            yield _New(first, patch.take(second))
        elif kind == blocks.COPY and base is None:
            raise base_is_gone()
        elif kind == blocks.COPY and base and second and first + second <= len(base):
            yield from base[first : first + second]
        else:
            raise _malformed("a record is of no known kind, or its numbers are out of range")


def _bounded(pieces: Iterable[Block | _New], declared: int) -> Iterator[Block | _New]:
    size = 0
    for count, piece in enumerate(pieces):
        if (size := size + piece.size) > declared:
            raise _malformed("it makes more than the declared size")
        if count > declared // blocks.LEAST_AVERAGE_BYTES:
            raise _malformed(f"its blocks average under {blocks.LEAST_AVERAGE_BYTES} bytes")
        yield piece


def _stored(service: Service, sid: str, name: str, pieces: list[Block | _New]) -> _Window:
    reads = block_files.close_together(each for each in pieces if isinstance(each, Block))
    small = [read for read in reads if blocks.size_of(read) < _SMALL_READ_BYTES]
    scattered = {each for read in small for each in read} if len(small) > _MOST_SMALL_READS else set()
    try:
        packed = block_files.packed(service.bucket, sid, reads)
        contents = [
            block_files.inflated(each, packed[each]) if isinstance(each, Block) else _checked(each)
            for each in pieces
        ]
    except Missing:
        raise base_is_gone() from None
    rows, pack = [], bytearray()
    for piece, content in zip(pieces, contents, strict=True):
        if isinstance(piece, Block) and piece not in scattered:
            rows.append(piece)
            continue
        data = packed[piece] if isinstance(piece, Block) else piece.packed
        rows.append(Block(blocks.digest(content), len(content), name, len(pack), len(data)))
        pack += data
    if pack:
        service.bucket.create(block_files.pack_key(sid, name), bytes(pack))
    return _Window(rows, b"".join(contents))


def _checked(new: _New) -> bytes:
    # Not ISA-L, which is more lenient than zlib: these bytes go into zips unchanged.
    inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    try:
        content = inflater.decompress(new.packed, new.size + 1)
        # Another block must be able to follow it, and then the stream's end.
        joins = not (inflater.decompress(_EMPTY_BLOCK, 1) or inflater.eof)
        ends = not inflater.decompress(blocks.LAST_BLOCK, 1) and inflater.eof and not inflater.unused_data
    except zlib_ng.error:  # type: ignore[misc]
        raise _malformed("a block is not raw deflate") from None
    if len(content) != new.size or not (joins and ends):
        raise _malformed("a block does not have its declared size, or does not end in a sync flush")
    return content


def _malformed(reason: str) -> Refusal:
    return Refusal(Code.CONTENT_MISMATCH, f"The patch cannot be used: {reason}.")
