"""Images made ready for a model, and verdicts on PDFs, kept in the bucket until a purge or a deletion."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from holdall_service.aws.bucket import Missing
from holdall_service.operations import blobs
from holdall_service.operations.session import Session
from holdall_service.prompts.parts import Inline, Unusable
from holdall_service.stored import keys
from holdall_service.stored.entries import Blob
from holdall_service.telemetry import count

# Part of each key. Raise it when the same input should give other bytes.
_RECIPE = "1"
_UNUSABLE = "unusable"


class OutOfTime(Exception):
    """What is done is kept, so the same request gets further next time."""


class Preparer:
    """Its methods raise `Unusable`, and may be called from many threads."""

    def __init__(self, session: Session, *, seconds: float) -> None:
        self._session = session
        self._deadline = time.monotonic() + seconds
        # Each decoding may take 500 MB, and each download that waits for one 20 MB.
        self._decoding = threading.Semaphore(2)
        self._downloading = threading.Semaphore(4)

    def image(self, blob: Blob, *, edge: int, most_bytes: int) -> Inline:
        def make(data: bytes) -> Inline:
            from holdall_service.prompts.images import prepare

            return prepare(data, edge=edge, most_bytes=most_bytes)

        return self._kept(blob, f"image {edge} {most_bytes}", make)

    def pages(self, blob: Blob) -> int:
        def make(data: bytes) -> Inline:
            from holdall_service.prompts.documents import count_pages

            return Inline("pages", b"%d" % count_pages(data))

        return int(self._kept(blob, "pages", make).data)

    def original(self, blob: Blob) -> bytes:
        try:
            return blobs.read(self._session.service, self._session.head.sid, blob)
        except Missing:
            raise Unusable("it has been removed") from None

    def _kept(self, blob: Blob, recipe: str, make: Callable[[bytes], Inline]) -> Inline:
        head, bucket = self._session.head, self._session.service.bucket
        key = keys.in_bucket(keys.PREPARED, head.sid, head.derive("prepared", _RECIPE, recipe, blob.sha256))
        try:
            label, _, data = bucket.read(key).partition(b"\n")
            made = Inline(label.decode(), data)
        except Missing:
            made = self._make(blob, make)
            # Keeping it only saves time.
            with suppress(Exception):
                bucket.put(key, made.mime_type.encode() + b"\n" + made.data)
        if made.mime_type == _UNUSABLE:
            raise Unusable(made.data.decode())
        return made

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
