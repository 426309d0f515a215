"""Images and PDFs made ready to show, and verdicts on files that are unusable, all cached."""

import json
import time
from bisect import bisect_left
from typing import NamedTuple, Self

from holdall_service.aws.bucket import Missing
from holdall_service.aws.concurrency import in_parallel
from holdall_service.items.entries import Blob
from holdall_service.operations.files import blobs
from holdall_service.operations.messages.prepared_cache import Cached, PreparedCache
from holdall_service.operations.store.session import Session
from holdall_service.prompts.decoders import FULL, Deadlines, Interrupted, Source, decode
from holdall_service.prompts.parts import UNUSABLE, Inline, Linked, Piece, Unusable
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.media_types import PDF
from holdall_service.telemetry import count

# By name, so that only a decoder loads the libraries.
PREPARE_IMAGE = "holdall_service.prompts.images:prepare"
EXAMINE_PDF = "holdall_service.prompts.documents:examine"
REWRITE_PDF = "holdall_service.prompts.documents:rewrite"

_DECODED_TYPES = {
    f"image/{each}"
    for each in (
        *("png", "jpeg", "webp", "gif", "avif", "heic", "heif", "tiff", "bmp", "x-icon", "jp2"),
        *("vnd.adobe.photoshop", "x-portable-anymap"),
    )
}
# Work that has begun may run this many times as long as new work may begin: 22.5 s, of a request's 29.
_OVERTIME = 1.5
# A larger edge costs more to make, so an image has a verdict for each of three ranges of edges. Having one
# for each set of limits would let a caller have a bad file decoded again and again.
_EDGE_RANGES = (2000, 4000)
_VERDICT_BYTES = KIB
# An ordinary photo comes whole in the call that looks for it. A larger one is read once it is chosen.
_HELD_IMAGE_BYTES = MIB
_REMOVED = "it has been removed"


class OutOfTime(Exception):
    """Finished work is cached, so a retry of the request gets further."""


class Document(NamedTuple):
    pages: int
    size: int
    """As it would be sent."""
    needs_rewriting: bool


def why_not_decoded(mime_type: str) -> str | None:
    """None for the types of image that a decoder takes."""
    if mime_type == "image/svg+xml":
        # Renderers read the local files that a drawing names, and Lambda has no fonts for its text.
        return "SVG is not drawn here, though its source can be read as text"
    return None if mime_type in _DECODED_TYPES else f"there is no decoder here for {mime_type}"


class Preparer:
    """Its methods raise `Unusable` or `OutOfTime`, and may be called from many threads.

    Call all but `original` and `read` in a `with` block, whose end keeps the cache within its limits.
    """

    def __init__(self, session: Session, *, seconds: float, link_images: bool) -> None:
        self._session = session
        self._cache = PreparedCache(session)
        self._hold_bytes = 0 if link_images else _HELD_IMAGE_BYTES
        now = time.monotonic()
        self._deadlines = Deadlines(start_by=now + seconds, end_by=now + seconds * _OVERTIME)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_whole = self._cache.trim()
        # A large response takes seconds to build, and the retry will have them.
        is_late = self._cache.has_grown and time.monotonic() > self._deadlines.start_by
        if kind is None and (is_late or not is_whole):
            raise OutOfTime

    def image(self, blob: Blob, *, edge: int, most_bytes: int, most_pieces: int) -> list[Piece]:
        def key(number: int) -> str:
            return self._cache.key(f"image {blob.sha256} {number}", f"{edge} {most_bytes} {most_pieces}")

        if first := self._get(key(0), self._hold_bytes):
            rest = in_parallel(lambda number: self._get(key(number), 0), range(1, first.pieces), workers=4)
            if all(rest):
                return [each.piece for each in (first, *rest) if each]
        made = self._decode_image(blob, edge=edge, most_bytes=most_bytes, most_pieces=most_pieces)

        def put(number: int) -> Piece:
            hold_bytes = 0 if number else self._hold_bytes
            return self._cache.put(key(number), made[number], hold_bytes=hold_bytes, pieces=len(made))

        return in_parallel(put, range(len(made)), workers=4)

    def thumbnail(self, blob: Blob, *, edge: int) -> tuple[str, str]:
        """Its key in the bucket, and its type."""
        key = self._cache.key(f"thumbnail {blob.sha256}", str(edge))
        if mime_type := self._cache.thumbnail_type(key):
            return key, mime_type
        # A byte a pixel holds a screenshot as PNG, and makes a photo a JPEG.
        [made] = self._decode_image(blob, edge=edge, most_bytes=edge * edge, most_pieces=1)
        self._cache.put_thumbnail(key, made)
        return key, made.mime_type

    def examine(self, blob: Blob) -> Document:
        key = self._cache.key(f"pages {blob.sha256}")
        if not (found := self._verdict(key)):
            [found] = self._decode(blob, EXAMINE_PDF, {}, key)
            self._cache.put(key, found, hold_bytes=0)
        return Document(*json.loads(found.data))

    def rewritten(self, blob: Blob) -> Piece:
        """Only a PDF that is sent is stored, so a request stores no more than it can hold."""
        key = self._cache.key(f"rewritten {blob.sha256}")
        if found := self._get(key, _VERDICT_BYTES):
            return _usable(found.piece)
        [made] = self._decode(blob, REWRITE_PDF, {}, key)
        return self._cache.put(key, made, hold_bytes=0)

    def original(self, blob: Blob) -> Inline:
        try:
            return Inline(PDF, blobs.read(self._session.service, self._session.head.sid, blob))
        except Missing:
            raise Unusable(_REMOVED) from None

    def read(self, piece: Linked) -> Inline:
        try:
            return self._cache.read(piece)
        except Missing:
            raise OutOfTime from None

    def _get(self, key: str, hold_bytes: int) -> Cached | None:
        if time.monotonic() > self._deadlines.end_by:
            raise OutOfTime
        return self._cache.get(key, hold_bytes=hold_bytes)

    def _verdict(self, key: str) -> Inline | None:
        """Raises `Unusable` if that is what the key holds."""
        found = self._get(key, _VERDICT_BYTES)
        return piece if found and isinstance(piece := _usable(found.piece), Inline) else None

    def _decode_image(self, blob: Blob, **options: int) -> list[Inline]:
        effort = f"{bisect_left(_EDGE_RANGES, options['edge'])} {options['most_pieces'] > 1}"
        self._verdict(verdict_key := self._cache.key(f"verdict {effort} {blob.sha256}"))
        return self._decode(blob, PREPARE_IMAGE, options, verdict_key)

    def _decode(self, blob: Blob, function: str, options: dict[str, int], verdict_key: str) -> list[Inline]:
        if blob.size > FULL.memory_bytes // 2:
            raise Unusable("it is too large to decode")
        service, sid = self._session.service, self._session.head.sid
        source = Source(blob.size, lambda: blobs.stream(service, sid, blob))
        try:
            made = decode(function, options, source, self._deadlines)
        except Interrupted:
            raise OutOfTime from None
        except Missing:
            raise Unusable(_REMOVED) from None
        except Unusable as reason:
            count("Prepared")
            self._cache.put(verdict_key, Inline(UNUSABLE, str(reason).encode()), hold_bytes=0)
            raise
        count("Prepared")
        return made


def _usable(piece: Piece) -> Piece:
    if isinstance(piece, Inline) and piece.mime_type == UNUSABLE:
        raise Unusable(piece.data.decode())
    return piece
