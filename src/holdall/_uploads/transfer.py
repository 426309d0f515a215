"""Uploading one file to the bucket: its parts, their retries and their fresh URLs."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus

from holdall._errors import HoldallError, LocalFileError, NotFound, Unavailable
from holdall._http import Api, failure, refusal_in
from holdall._progress import Meter
from holdall._retries import Backoff, PollingPace
from holdall._tasks import together, until
from holdall._uploads.resume_notes import Note, Unfinished
from holdall._uploads.sources import Content
from holdall_service.protocol.attachments import Attachment
from holdall_service.protocol.errors import Code
from holdall_service.protocol.limits import PART_BYTES, UPLOADS_PER_REQUEST
from holdall_service.protocol.uploads import (
    CompleteUploads,
    NewFile,
    Part,
    Upload,
    UploadIds,
    is_time_to_read,
)

_CANCEL_SECONDS = 5
# Parts that start together arrive together, and the service reads them in order. So the first few start
# apart, by a little less than it takes to read one.
_STAGGER_SECONDS, _STAGGERED_PARTS = 0.08, 8
# A smaller upload is verified inside `complete`.
_READ_EARLY_BYTES = 2 * PART_BYTES


class _Pace:
    """How fast a file has been sent since its first part got a slot."""

    def __init__(self) -> None:
        self._start: tuple[float, int] | None = None

    def start(self, sent: int) -> None:
        self._start = self._start or (time.monotonic(), sent)

    def seconds_for(self, left: int, sent: int) -> float:
        assert self._start
        at, sent_before = self._start
        return left * (time.monotonic() - at) / max(sent - sent_before, 1)


class Transfer:
    """Ends with an `outcome`. Faults of this file alone become the outcome; all others are raised."""

    def __init__(self, api: Api, route: str, content: Content, declared: NewFile, meter: Meter) -> None:
        self.content = content
        self.declared = declared
        self.sha256 = declared.sha256
        self.upload: Upload | None = None
        self.outcome: Attachment | HoldallError | None = None
        self.ended = asyncio.Event()
        self.fails_alone = False
        """Its batch has other callers' files, so even a bucket error fails only this file."""
        self.note: Note | None = None
        self.can_resume = False
        self.refusal: HoldallError | None = None
        """The refusal of a request that named this file as the cause."""
        self._api = api
        self._route = route
        self._meter = meter
        self._counted = 0
        self._missing: dict[int, Part] = {}
        self._refreshing = asyncio.Lock()

    @property
    def upload_id(self) -> str:
        assert self.upload
        return self.upload.upload_id

    async def resume(self, note: Note | None) -> None:
        """Resumes the upload that the note names, unless the file has changed or the upload is gone."""
        self.note, self.can_resume = note, note is not None
        if not (note and (unfinished := note.read())):
            return
        if unfinished.stamp != self.content.stamp:
            await cancel(self._api, self._route, [unfinished.upload_id])
        else:
            await self.take_up(unfinished.upload_id)

    async def take_up(self, upload_id: str) -> None:
        with suppress(NotFound):
            upload = await self._api.get(f"{self._route}/{upload_id}", Upload)
            if upload.state != "failed":
                self.update(upload)

    def begin(self, upload: Upload) -> None:
        if self.note:
            self.note.write(Unfinished(upload_id=upload.upload_id, stamp=self.content.stamp))
        self.update(upload)

    def update(self, upload: Upload) -> None:
        self.upload = upload
        self._missing = {part.number: part for part in upload.parts}
        self._count(self.content.size - sum(part.size for part in upload.parts) - self._counted)

    def arrived_as(self, attachment: Attachment) -> None:
        self._count(self.content.size)
        self._conclude(attachment)

    async def hash(self) -> None:
        self.sha256 = self.sha256 or await self.content.sha256()

    async def send(self, slots: asyncio.Semaphore) -> None:
        try:
            await until(self.ended, self._hash_and_send(slots))
        except HoldallError as error:
            if not (self.fails_alone or isinstance(error, LocalFileError)):
                raise
            self._count(-self._counted)
            await cancel(self._api, self._route, [self.upload_id])
            self.upload = None
            self._conclude(error)

    async def settle(self) -> None:
        """Waits for the service to verify the upload, and compares its hash with the one taken here."""
        assert self.upload
        upload = self.upload = await verdict(self._api, self._route, self.upload)
        if upload.attachment and upload.attachment.sha256 == self.sha256:
            self._conclude(upload.attachment)
        elif upload.attachment or (upload.error and upload.error.code == Code.CONTENT_MISMATCH):
            self._count(-self._counted)
            self._conclude(self.content.changed())
        else:
            self._conclude(failure(upload.error, subject=self.content.label))

    def should_be_cancelled(self) -> bool:
        """Whether the upload is unfinished and, if the call fails now, would never be resumed or used."""
        if not self.upload or self.upload.state in ("ready", "failed"):
            return False
        return self.outcome is not None or not self.can_resume

    def end(self, outcome: Attachment | HoldallError) -> None:
        """The first outcome stands."""
        self.outcome = self.outcome or outcome
        self.ended.set()

    def _conclude(self, outcome: Attachment | HoldallError) -> None:
        self.end(outcome)
        if self.note:
            self.note.discard()

    async def _hash_and_send(self, slots: asyncio.Semaphore) -> None:
        pace, stagger = _Pace(), _STAGGER_SECONDS if self.content.size > _READ_EARLY_BYTES else 0
        nearly_sent, all_sent = asyncio.Event(), asyncio.Event()

        async def send(place: int, number: int) -> None:
            await asyncio.sleep(min(place, _STAGGERED_PARTS) * stagger)
            async with slots:
                pace.start(self._counted)
                await self._send_part(number)
            left = self.content.size - self._counted
            if stagger and is_time_to_read(
                self.content.size, seconds_left=pace.seconds_for(left, self._counted)
            ):
                nearly_sent.set()

        async def send_all() -> None:
            await together(send(place, number) for place, number in enumerate(self._missing))
            all_sent.set()

        await together([self.hash(), send_all(), self._have_read_early(nearly_sent, all_sent)])

    async def _have_read_early(self, nearly_sent: asyncio.Event, all_sent: asyncio.Event) -> None:
        await until(all_sent, nearly_sent.wait())
        if not all_sent.is_set():
            request = CompleteUploads(upload_ids=[self.upload_id], still_sending=True)
            # It only saves time, so it neither fails the upload nor holds it up.
            with suppress(HoldallError):
                await until(all_sent, self._api.post_unparsed(f"{self._route}/complete", request))

    async def _send_part(self, number: int) -> None:
        backoff = Backoff(self._api.retries)
        while part := self._missing.get(number):
            try:
                await self._put(part)
                return
            except LocalFileError:
                raise
            except HoldallError as error:
                await backoff.pause_or_raise(error)
                # The bucket may refuse an expired URL by hanging up, which looks like a network fault.
                if backoff.failures > 1 or not isinstance(error, Unavailable):
                    await self._refresh(stale=part)

    async def _put(self, part: Part) -> None:
        sent = 0

        async def body() -> AsyncIterator[bytes]:
            nonlocal sent
            async for piece in self.content.pieces(part.offset, part.size):
                yield piece
                sent += len(piece)
                self._count(len(piece))

        headers = {name.lower(): value for name, value in part.headers.items()}
        headers["content-length"] = str(part.size)
        try:
            async with self._api.link("PUT", part.url, headers=headers, content=body()) as response:
                await response.aread()
            # 412: an earlier attempt stored it, but its response was lost.
            if not response.is_success and response.status_code != HTTPStatus.PRECONDITION_FAILED:
                raise await refusal_in(response)
        except HoldallError:
            self._count(-sent)
            raise

    async def _refresh(self, *, stale: Part) -> None:
        async with self._refreshing:
            if self._missing.get(stale.number) is stale:
                self.upload = await self._api.get(f"{self._route}/{self.upload_id}", Upload)
                self._missing = {part.number: part for part in self.upload.parts}

    def _count(self, count: int) -> None:
        self._counted += count
        self._meter.add(count)


@contextmanager
def request_for(transfers: Sequence[Transfer]) -> Iterator[None]:
    """Around a request that lists these files in order. Marks the one that a refusal names."""
    try:
        yield
    except HoldallError as error:
        if error.item is not None and error.item < len(transfers):
            transfers[error.item].refusal = error
        raise


async def abandon(api: Api, route: str, transfers: Iterable[Transfer]) -> None:
    """Cancels the unfinished uploads that will not be resumed."""
    uploads = [each.upload for each in transfers if each.upload and each.should_be_cancelled()]
    await cancel(api, route, [each.upload_id for each in uploads])
    for upload in uploads:
        upload.state = "failed"


async def cancel(api: Api, route: str, upload_ids: list[str]) -> None:
    """Best effort, with a short timeout: the service's sweeper removes whatever this misses."""
    with suppress(HoldallError, TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS):
            for start in range(0, len(upload_ids), UPLOADS_PER_REQUEST):
                await api.post_unparsed(
                    f"{route}/cancel", UploadIds(upload_ids=upload_ids[start : start + UPLOADS_PER_REQUEST])
                )


async def verdict(api: Api, route: str, upload: Upload) -> Upload:
    """Polls until the service has finished verifying the upload."""
    pace = PollingPace(shortest=0.03)
    while upload.state == "verifying":
        upload = await api.get(f"{route}/{upload.upload_id}", Upload)
        if upload.state == "verifying":
            await pace.pause()
    return upload
