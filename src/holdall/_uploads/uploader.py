"""Uploading many files in few requests."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress

from holdall._disk.reader import open_in_this_process
from holdall._errors import Forbidden, HoldallError, PartlyUploaded, Unavailable
from holdall._http import Api, checked
from holdall._progress import Meter, OnProgress
from holdall._retries import Backoff
from holdall._tasks import finish_despite_cancel, together
from holdall._uploads.batcher import Batcher
from holdall._uploads.resume_notes import ResumeNotes
from holdall._uploads.small_files import send_small, small_ones
from holdall._uploads.sources import Content, File, content_of
from holdall._uploads.transfer import Transfer, abandon, cancel, request_for
from holdall_service.protocol.attachments import Attachment, Listing
from holdall_service.protocol.limits import MIB, PART_BYTES, UPLOADS_PER_REQUEST
from holdall_service.protocol.runs import runs
from holdall_service.protocol.sessions import Config
from holdall_service.protocol.uploads import BeginUploads, CompleteUploads, NewFile, Uploads

# Half of what the service takes, so that the longest names and extras still fit one request.
_BATCH_FILES = UPLOADS_PER_REQUEST // 2
# A file of several parts keeps its resume note open, so it counts as this many files of a batch.
_LARGE_FILE_WEIGHT = 8
# Below this, hashing a file first takes about as long as asking the service which sizes it has.
_QUICK_HASH_BYTES = 32 * MIB
# Files are completed in groups, so the service verifies one group while the next is being sent.
_GROUP_BYTES = 20 * MIB
_SIZES_PAGE = 200
_RESPONSE_SECONDS = 5


class Uploader:
    """Uploads to one session. `slots` bounds the transfers of the whole client."""

    def __init__(self, api: Api, session_id: str, *, notes: ResumeNotes, slots: asyncio.Semaphore) -> None:
        self.route = f"/api/sessions/{session_id}/uploads"
        self._small_route = f"/api/sessions/{session_id}/attachments"
        self._api = api
        self._session_id = session_id
        self._notes = notes
        self._slots = slots
        self._batcher = Batcher(send=self._send, abandon=self._abandon)
        self._file_bytes: int | None = None

    async def upload(self, files: Iterable[File], progress: OnProgress | None) -> list[Attachment]:
        return _attachments(await self.outcomes(files, progress))

    async def upload_one(self, file: File, progress: OnProgress | None) -> Attachment:
        """A small file is batched with other calls' files, unless a callback or a stream could fail them."""
        is_plain = progress is None and isinstance(file.source, str | os.PathLike | bytes)
        with ExitStack() as cleanup:
            [transfer] = await self._prepare([file], progress, cleanup)
            if is_plain and file.purpose != "workspace" and transfer.content.size <= PART_BYTES:
                await self._batcher.send(transfer)
            else:
                await self._send_or_record_error([transfer])
        assert transfer.outcome
        return _attachments([transfer.outcome])[0]

    async def outcomes(
        self, files: Iterable[File], progress: OnProgress | None
    ) -> list[Attachment | HoldallError]:
        with ExitStack() as cleanup:
            transfers = await self._prepare(files, progress, cleanup)
            await self._send_or_record_error(transfers)
        return [transfer.outcome for transfer in transfers if transfer.outcome]

    async def _send_or_record_error(self, transfers: list[Transfer]) -> None:
        try:
            await self._send(transfers)
        except HoldallError as error:
            for transfer in transfers:
                transfer.end(error)

    async def _send(self, transfers: list[Transfer]) -> None:
        await send_small(self._api, self._small_route, small_ones(transfers))
        unsent = [each for each in transfers if not each.outcome]
        for batch in runs(unsent, _batch_weight, _BATCH_FILES):
            await self._run(batch)

    async def _prepare(
        self, files: Iterable[File], progress: OnProgress | None, cleanup: ExitStack
    ) -> list[Transfer]:
        """Checks every file before any is begun."""
        found, open_here = [], open_in_this_process()
        for file in files:
            # Looking at a file is quicker than a hop to a thread, but many must not hold up the loop.
            await asyncio.sleep(0)
            content = await content_of(file, cleanup=cleanup, limit=self.largest_file, open_here=open_here)
            declared = checked(
                NewFile,
                name=file.chosen_name(),
                mime_type=file.mime_type,
                description=file.description,
                extra=file.extra,
                purpose=file.purpose,
                **content.upload_fields(),
            )
            found.append((content, declared))
        meter = Meter(sum(content.size for content, _ in found), progress)
        return [Transfer(self._api, self.route, content, declared, meter) for content, declared in found]

    async def stage(
        self, contents: Sequence[Content], *, resumed: Sequence[str | None], key: str, meter: Meter
    ) -> list[Attachment | HoldallError]:
        """Uploads files that workspace changes will name. The idempotency `key` can find them again.

        `resumed` has, for each file, the id of an earlier upload to continue, or None.
        """
        transfers = []
        for content in contents:
            declared = NewFile(name=content.label, purpose="workspace", **content.upload_fields())
            transfers.append(transfer := Transfer(self._api, self.route, content, declared, meter))
            transfer.can_resume = content.size > PART_BYTES
            await transfer.hash()
        async with self._abandoning_on_failure(transfers):
            await together(each.take_up(left) for each, left in zip(transfers, resumed, strict=True) if left)
            await self._reserve([each for each in transfers if not each.upload], key=key)
            await self._deliver_all(transfers)
        return [each.outcome for each in transfers if each.outcome]

    async def unstage(self, upload_ids: Iterable[str]) -> None:
        """Cancels staged uploads, whose quota would otherwise stay reserved for a day."""
        await cancel(self._api, self.route, list(upload_ids))

    @asynccontextmanager
    async def unstaging_on_failure(self, staged: Iterable[str]) -> AsyncIterator[None]:
        """Cancels these uploads if the block fails. `staged` is iterated only then, so it may still grow."""
        try:
            yield
        except BaseException:
            await self.unstage(staged)
            raise

    async def largest_file(self) -> int:
        if self._file_bytes is None:
            self._file_bytes = (await self._api.get("/api/config", Config)).limits.file_bytes
        return self._file_bytes

    async def _run(self, batch: list[Transfer]) -> None:
        try:
            async with self._abandoning_on_failure(batch):
                await together(self._resume(transfer) for transfer in batch)
                await self._begin([transfer for transfer in batch if not transfer.upload])
                await self._deliver_all(batch)
        finally:
            for transfer in batch:
                if transfer.note:
                    transfer.note.close()

    @asynccontextmanager
    async def _abandoning_on_failure(self, transfers: list[Transfer]) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await self._abandon(transfers)
            raise

    async def _deliver_all(self, transfers: list[Transfer]) -> None:
        # By the whole file's size, since the service reads all of that to verify even a small patch.
        groups = runs(transfers, lambda each: each.declared.size, _GROUP_BYTES)
        await together(map(self._deliver, groups))

    async def _resume(self, transfer: Transfer) -> None:
        content = transfer.content
        if content.path and content.size > PART_BYTES:
            fields = transfer.declared.model_copy(update={"sha256": None}).model_dump_json(
                exclude={"size", "patch"}
            )
            await transfer.resume(self._notes.note(self._api.url, self.route, str(content.path), fields))

    async def _abandon(self, transfers: list[Transfer]) -> None:
        await abandon(self._api, self.route, transfers)

    async def _begin(self, fresh: list[Transfer]) -> None:
        surely_new = await self._sizes_not_stored({each.content.size for each in fresh if not each.sha256})
        await together(self._hash(transfer) for transfer in fresh if transfer.content.size not in surely_new)
        await self._reserve([transfer for transfer in fresh if not transfer.outcome])

    async def _reserve(self, transfers: list[Transfer], *, key: str | None = None) -> None:
        async def reserve() -> None:
            files = [each.declared.model_copy(update={"sha256": each.sha256}) for each in transfers]
            with request_for(transfers):
                begun = await self._api.post(self.route, Uploads, BeginUploads(files=files), key=key)
            for transfer, upload in zip(transfers, begun.uploads, strict=True):
                transfer.begin(upload)

        if transfers:
            # Wait for the response even if cancelled: only its ids can free the reserved quota.
            await finish_despite_cancel(reserve(), seconds=_RESPONSE_SECONDS)

    async def _hash(self, transfer: Transfer) -> None:
        async with self._slots:
            try:
                await transfer.hash()
            except HoldallError as error:
                transfer.end(error)

    async def _sizes_not_stored(self, sizes: set[int]) -> set[int]:
        """A large file of a size that the session lacks is no duplicate, so it is hashed while it is sent."""
        if large := {size for size in sizes if size > _QUICK_HASH_BYTES}:
            with suppress(Forbidden):
                page = await self._api.get(
                    f"/api/uploads/{self._session_id}", Listing, {"limit": _SIZES_PAGE}
                )
                if page.next_page is None:
                    return large - {record.ref.size for record in page.attachments.values()}
        return set()

    async def _deliver(self, group: list[Transfer]) -> None:
        backoff = Backoff(self._api.retries)
        sending = [transfer for transfer in group if not transfer.outcome]
        while True:
            await together(transfer.send(self._slots) for transfer in sending)
            if sent := _pending(sending):
                hashes = {transfer.upload_id: transfer.sha256 for transfer in sent}
                request = checked(CompleteUploads, upload_ids=list(hashes), sha256=hashes)
                completed = await self._api.post(f"{self.route}/complete", Uploads, request)
                for transfer, upload in zip(sent, completed.uploads, strict=True):
                    transfer.update(upload)
            if not (sending := _pending(sent)):
                break
            await backoff.pause_or_raise(Unavailable(f"The bucket keeps losing {sending[0].content.label}."))
        for transfer in group:
            if not transfer.outcome:
                await transfer.settle()


def _pending(transfers: list[Transfer]) -> list[Transfer]:
    return [each for each in transfers if not each.outcome and each.upload and each.upload.state == "pending"]


def _batch_weight(transfer: Transfer) -> int:
    return _LARGE_FILE_WEIGHT if transfer.content.size > PART_BYTES else 1


def _attachments(outcomes: list[Attachment | HoldallError]) -> list[Attachment]:
    stored = [outcome for outcome in outcomes if isinstance(outcome, Attachment)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, HoldallError)]
    if not errors:
        return stored
    if not stored:
        raise errors[0]
    detail = f"{len(errors)} of {len(outcomes)} files failed. The first: {errors[0].detail}"
    partly = PartlyUploaded(detail, code=errors[0].code, limit=errors[0].limit)
    partly.results = outcomes
    raise partly from errors[0]
