"""Building one archive: deflate what is worth it, plan the zip, and send its parts in parallel."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate

from holdall_service.aws.bucket import StoredPart
from holdall_service.aws.concurrency import in_parallel, submit
from holdall_service.items.work import ArchiveItem
from holdall_service.operations.archives import contents, fan_out, rebuilding
from holdall_service.operations.archives.shares import Deflating, Uploading
from holdall_service.operations.store.session import Session
from holdall_service.protocol.limits import KIB, MIB
from holdall_service.protocol.runs import runs
from holdall_service.zips import plan
from holdall_service.zips.plan import Member, Part, Piece, Range

_SLICE_BYTES = 2 * MIB
# For sizing shares: with 32 in flight, one request costs as much time as this many bytes.
_REQUEST_BYTES = 32 * KIB
# A share's pieces are listed in its invocation's payload. Counting each as this much bounds their number.
_PIECE_BYTES = 4 * KIB
# Another worker may have to start cold, which takes as long as a share.
_SHARES_DONE_ALONE = 2
_COPIES_IN_FLIGHT = 48


class Build:
    """`scratch` is a key prefix for objects that the caller removes afterwards."""

    def __init__(
        self,
        session: Session,
        archive: ArchiveItem,
        *,
        key: str,
        scratch: str,
        report: Callable[[float], None],
    ) -> None:
        self._session = session
        self._service = session.service
        self._archive = archive
        self._key = key
        self._scratch = scratch
        self._report = report
        self._done = self._total = 0
        self.used_scratch = False

    def run(self) -> int:
        """Returns the zip's size. A failure leaves no multipart upload open."""
        bucket = self._service.bucket
        with ThreadPoolExecutor(1) as pool:
            starting = submit(pool, partial(bucket.start_multipart, self._key))
            try:
                return self._send(plan.into_parts(plan.lay_out(self._members())), starting.result())
            except Exception:
                if not starting.exception():
                    bucket.abort(self._key, starting.result())
                raise

    def _send(self, parts: Sequence[Part], multipart_id: str) -> int:
        size = sum(part.size for part in parts)
        self._total = self._done + size
        steps = [partial(self._copy, parts, multipart_id), partial(self._upload, parts, multipart_id)]
        copied, uploaded = in_parallel(lambda step: step(), steps)
        self._service.bucket.finish_multipart(self._key, multipart_id, sorted([*copied, *uploaded]))
        return size

    def _members(self) -> Iterable[Member]:
        session, archive = self._session, self._archive
        if archive.closing and session.head.cleaned_archive:
            return rebuilding.surviving_members(session, session.head.cleaned_archive, archive.sequence)
        chosen = contents.chosen_at(session, archive.shown_sequence, archive.wanted)
        files = [each for each in chosen if not each.entry.form]
        texts = {
            contents.stored_range(session.head.sid, each.entry)
            for each in files
            if each.entry.content.compressible
        }
        self._total = sum(each.entry.content.stored_size for each in files) + sum(each.size for each in texts)
        return [
            *contents.members(session, files, self._deflate(sorted(texts))),
            *contents.links_and_folders(session, chosen),
            contents.manifest(session, contents.manifest_records(session, files)),
        ]

    def _deflate(self, sources: Sequence[Range]) -> dict[Range, list[Piece]]:
        """Runs before the layout, which needs every size: a deflated size cannot be foreseen."""
        slices = [
            (Range(key, start, min(_SLICE_BYTES, size - start)), start + _SLICE_BYTES >= size)
            for key, _, size in sources
            for start in range(0, size, _SLICE_BYTES)
        ]
        groups = runs(
            slices, lambda each: each[0].size + _REQUEST_BYTES, self._service.tunables.deflating_share_bytes
        )
        shares = [
            Deflating(slices=group, key=f"{self._scratch}{number}") for number, group in enumerate(groups)
        ]
        pieces: list[Piece] = []
        if len(shares) == 1:
            pieces += shares[0].deflated(self._service.bucket)
        elif shares:
            self.used_scratch = True
            done = [sum(each.size for each, _ in share.slices) for share in shares]
            results = fan_out.run_all(
                self._service, shares, on_done=lambda number: self._advance(done[number])
            )
            for share, sizes in zip(shares, results, strict=True):
                pieces += map(partial(Range, share.key), accumulate(sizes, initial=0), sizes)
        by_key = defaultdict(list)
        for (source, _), piece in zip(slices, pieces, strict=True):
            by_key[source.key].append(piece)
        return {source: plan.joined(by_key[source.key]) for source in sources}

    def _copy(self, parts: Sequence[Part], multipart_id: str) -> list[StoredPart]:
        def copy(part: Part) -> StoredPart:
            [source] = part.pieces
            assert isinstance(source, Range)
            stored = self._service.bucket.copy_part(self._key, multipart_id, part.number, *source)
            self._advance(source.size)
            return stored

        return in_parallel(copy, [part for part in parts if part.copied], workers=_COPIES_IN_FLIGHT)

    def _upload(self, parts: Sequence[Part], multipart_id: str) -> list[StoredPart]:
        groups = _shared_out(
            [part for part in parts if not part.copied], self._service.tunables.uploading_share_bytes
        )
        shares = [
            Uploading.model_construct(parts=group, key=self._key, multipart_id=multipart_id)
            for group in groups
        ]
        done = [sum(part.size for part in share.parts) for share in shares]
        results = fan_out.run_all(self._service, shares, on_done=lambda number: self._advance(done[number]))
        return [StoredPart(*each) for result in results for each in result]

    def _advance(self, size: int) -> None:
        self._done += size
        # The last report would only delay the finished zip.
        if self._done < self._total:
            self._report(min(0.99, self._done / self._total))


def _shared_out(parts: list[Part], share_bytes: int) -> Iterable[list[Part]]:
    if parts and sum(map(_effort, parts)) <= _SHARES_DONE_ALONE * share_bytes:
        return [parts]
    return runs(parts, lambda part: _effort(part) + len(part.pieces) * _PIECE_BYTES, share_bytes)


def _effort(part: Part) -> int:
    objects = {piece.key for piece in part.pieces if isinstance(piece, Range)}
    return part.size + len(objects) * _REQUEST_BYTES
