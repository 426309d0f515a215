"""Images made ready for a model, and PDFs' page counts, cached in the bucket until a purge or a deletion."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from holdall_service.aws.bucket import Missing
from holdall_service.items import keys
from holdall_service.items.entries import Blob
from holdall_service.operations.files import blobs
from holdall_service.operations.store.session import Session
from holdall_service.prompts.parts import Inline, Linked, Shown, Unusable
from holdall_service.telemetry import count

# Part of each key. Increase it when the same input should give other bytes.
_RECIPE = "1"
_UNUSABLE = "unusable"
# A cached object is a label, a line break and the bytes. This much covers the label, and a page count or the
# reason why a file is unusable.
_PEEK_BYTES = 1024


class OutOfTime(Exception):
    """Finished work is cached, so a retry of the request gets further."""


class Preparer:
    """Its methods raise `Unusable`, and may be called from many threads."""

    def __init__(self, session: Session, *, seconds: float, link_images: bool) -> None:
        self._session = session
        self._link_images = link_images
        self._deadline = time.monotonic() + seconds
        # Each decoding may take 500 MB, and each download that waits for one 20 MB.
        self._decoding = threading.Semaphore(2)
        self._downloading = threading.Semaphore(4)

    def image(self, blob: Blob, *, edge: int, most_bytes: int) -> Shown:
        def make(data: bytes) -> Inline:
            from holdall_service.prompts.images import prepare

            return prepare(data, edge=edge, most_bytes=most_bytes)

        image, link = self._cached(blob, f"image {edge} {most_bytes}", make, peek_only=self._link_images)
        return link if link and self._link_images else image

    def pages(self, blob: Blob) -> int:
        def make(data: bytes) -> Inline:
            from holdall_service.prompts.documents import count_pages

            return Inline("pages", b"%d" % count_pages(data))

        return int(self._cached(blob, "pages", make, peek_only=True)[0].data)

    def original(self, blob: Blob) -> bytes:
        try:
            return blobs.read(self._session.service, self._session.head.sid, blob)
        except Missing:
            raise Unusable("it has been removed") from None

    def _cached(
        self, blob: Blob, recipe: str, make: Callable[[bytes], Inline], *, peek_only: bool
    ) -> tuple[Inline, Linked | None]:
        """The cached result, made if it is missing, and its location, or None if it could not be cached."""
        head, bucket = self._session.head, self._session.service.bucket
        key = keys.in_bucket(keys.PREPARED, head.sid, head.derive("prepared", _RECIPE, recipe, blob.sha256))
        try:
            stored, size = (
                bucket.peek(key, _PEEK_BYTES) if peek_only else (whole := bucket.read(key), len(whole))
            )
        except Missing:
            made, size = self._make(blob, make), 0
            stored = made.mime_type.encode() + b"\n" + made.data
            # The cache only saves time, so a failure to write it is ignored.
            with suppress(Exception):
                bucket.put(key, stored)
                size = len(stored)
        line, _, data = stored.partition(b"\n")
        label, offset = line.decode(), len(line) + 1
        if label == _UNUSABLE:
            raise Unusable(data.decode())
        return Inline(label, data), Linked(label, key, offset, size - offset) if size else None

    def _make(self, blob: Blob, make: Callable[[bytes], Inline]) -> Inline:
        with self._downloading:
            if time.monotonic() > self._deadline:
                raise OutOfTime
            data = self.original(blob)
            count("Prepared")
            try:
                with self._decoding:
                    return make(data)
            except Unusable as reason:
                return Inline(_UNUSABLE, str(reason).encode())
