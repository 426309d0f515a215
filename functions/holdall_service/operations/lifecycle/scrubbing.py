"""Erasing purged versions from the log, the index and the bucket.

Their events keep their place, without names or hashes. Bytes that another file shares stay.
"""

from collections import defaultdict, deque
from functools import partial
from typing import NamedTuple

from holdall_service.aws.concurrency import in_parallel
from holdall_service.aws.tables import TRANSACTION_ITEMS
from holdall_service.items import keys
from holdall_service.items.chunks import Chunk
from holdall_service.items.entries import Blob, FileEntry, hash_key, id_key
from holdall_service.items.job import Job
from holdall_service.items.work import BundleItem, UploadItem
from holdall_service.operations.archives import archives
from holdall_service.operations.files import bundles
from holdall_service.operations.store import jobs
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.service import Service
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement

# A request that read the file before the purge has ended by then.
_LATE_READER_SECONDS = 60
_REBUILD_SECONDS = 3600
# With chunks of 64 KB and full index pages, this stays under a transaction's 4 MB.
_CHUNKS_PER_COMMIT = 24


class _Step(NamedTuple):
    entries: list[FileEntry]
    chunks: list[Chunk]
    uploads: list[UploadItem]
    bundles: list[BundleItem]


class _Scrub:
    """Reads the log once, and again only if someone else rewrites it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rewrites = -1

    def run(self) -> None:
        service = self._session.service
        while step := self._session.commit(self._plan):
            self._rewrites += 1
            self._chunks |= {chunk.last_sequence: chunk for chunk in step.chunks}
            for entry in step.entries:
                self._to_scrub.popleft()
                for key in _erased_keys(entry):
                    del self._entries_by_key[key][entry.sequence]
            settlement.discard_unwanted(service, step.uploads)
            in_parallel(partial(bundles.tidy, service), step.bundles, workers=4)

    def _read_log(self) -> None:
        head, log = self._session.head, self._session.log
        if head.rewrites == self._rewrites:
            self._track(list(log.chunks(max(self._chunks, default=0), head.sequence)))
            return
        chunks = list(log.chunks(0, head.sequence))
        placed = [
            (chunk.last_sequence, each)
            for chunk in chunks
            for each in chunk.entries
            if isinstance(each, FileEntry)
        ]
        first_versions = {entry.attachment_id: entry.first_version for _, entry in placed}
        self._to_scrub = deque(
            (place, entry)
            for place, entry in placed
            if entry.blob and entry.version < first_versions[entry.attachment_id]
        )
        # For each index key that is affected, the entries that have it: their sequences and chunks, in order.
        self._entries_by_key: dict[str, dict[int, int]] = {
            key: {} for _, entry in self._to_scrub for key in _erased_keys(entry)
        }
        self._chunks: dict[int, Chunk] = {}
        self._rewrites = head.rewrites
        self._track(chunks)

    def _track(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            self._chunks[chunk.last_sequence] = chunk
            for entry in chunk.entries:
                for key in entry.index_keys():
                    if key in self._entries_by_key:
                        self._entries_by_key[key][entry.sequence] = chunk.last_sequence

    def _plan(self, draft: Draft) -> _Step | None:
        self._read_log()
        batch, places = self._as_many_as_fit()
        if not batch:
            return None
        rewritten = [
            chunk.holding(
                [
                    batch[each.sequence].scrubbed() if each.sequence in batch else each
                    for each in chunk.entries
                ]
            )
            for chunk in map(self._chunks.__getitem__, places)
        ]
        # Point each index key at the last entry that still has it, or remove it (0) if none does.
        slots = {
            key: next(
                (place for each, place in reversed(self._entries_by_key[key].items()) if each not in batch), 0
            )
            for key in {key for entry in batch.values() for key in _erased_keys(entry)}
        }
        draft.pages = self._session.index.overwritten(self._session.index.by_page(slots))
        freed = {entry.content for entry in batch.values() if not slots[hash_key(entry.content.sha256)]}
        draft.head.rewrites += 1
        draft.head.versions -= sum(entry.change != "deleted" for entry in batch.values())
        draft.head.stored_bytes -= sum(blob.size for blob in freed)
        draft.put(*rewritten)
        return _Step(list(batch.values()), rewritten, *self._release(draft, freed))

    def _as_many_as_fit(self) -> tuple[dict[int, FileEntry], set[int]]:
        batch: dict[int, FileEntry] = {}
        places: set[int] = set()
        items: set[object] = set()
        for place, entry in self._to_scrub:
            items |= {place, entry.content.object_id, *_erased_keys(entry)}
            if len(items) >= TRANSACTION_ITEMS or len(places | {place}) > _CHUNKS_PER_COMMIT:
                break
            batch[entry.sequence] = entry
            places.add(place)
        return batch, places

    def _release(self, draft: Draft, freed: set[Blob]) -> tuple[list[UploadItem], list[BundleItem]]:
        """Marks these bytes as unused in their owner items. The sweeper erases them if we die first."""
        uploads = settlement.load(self._session, {blob.object_id for blob in freed if blob.offset is None})
        for upload in uploads.values():
            upload.holds_object, upload.due_at = False, draft.now
        draft.put(*uploads.values())
        members = defaultdict(list)
        for blob in freed:
            if blob.offset is not None:
                members[keys.owned(draft.head.sid, keys.BUNDLE, blob.object_id)].append(blob)
        holding = self._session.service.tables.get_many(BundleItem, members)
        for key, bundle in holding.items():
            bundles.release(draft, bundle, members[key])
        return list(uploads.values()), list(holding.values())


def _erased_keys(entry: FileEntry) -> list[str]:
    return [key for key in entry.index_keys() if key != id_key(entry.attachment_id)]


def _scrub(service: Service, job: Job) -> float | None:
    """Runs at once, and again to remove what a request that was under way has derived from the file.

    After `clean_on_close` it then runs each hour, until the zip that holds the file has been replaced. Each
    build that fails meanwhile is reported to the failure queue.
    """
    session = Session.of(service, job)
    if not job.rounds:
        _Scrub(session).run()
        session.refresh()
    archives.drop_before(session, int(job.subject))
    if job.rounds <= 1:
        for area in keys.DERIVED_AREAS:
            service.bucket.delete_all(keys.in_bucket(area, job.sid))
    if not job.rounds:
        return service.now() + _LATE_READER_SECONDS
    if not archives.awaits_replacement(session):
        return None
    archives.request(session)
    return service.now() + _REBUILD_SECONDS


SCRUB = jobs.Task(_scrub)
