"""Choosing which images and PDFs a request has room for, newest first. Each of the others gets its reason."""

import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from holdall_service.aws.concurrency import batches, in_parallel
from holdall_service.items.entries import Blob
from holdall_service.operations.messages.prepared_files import Document, Preparer, why_not_decoded
from holdall_service.prompts.lines import Attached
from holdall_service.prompts.parts import LEAST_IMAGE_BYTES, Linked, Piece, Unusable, encoded_size
from holdall_service.protocol.media_types import PDF
from holdall_service.protocol.projections import NewProjection

# Below this an image is hardly worth showing, so older ones are left out instead.
_SMALLEST_IMAGE_BYTES = 60_000
# The slices or pages of one image.
_MOST_PIECES = 20
_FILES_AT_ONCE = 32
# Images are prepared before their sizes are known, so they can pass the budget by about this much.
_BYTES_AT_ONCE = 160_000_000
# Even a cached verdict takes a call to read, and a request must have time for them all.
_MOST_DOCUMENTS, _MOST_UNUSABLE_IMAGES = 1000, 200
_NO_ROOM = "the request has no room left for it"
_NOT_EXAMINED = "too many other files had to be examined first"

Subject = TypeVar("Subject")
Result = TypeVar("Result")


class Candidate(NamedTuple):
    attached: Attached
    blob: Blob
    age: int
    """How many messages are newer than its own."""


def show(
    preparer: Preparer, newest_first: Sequence[Candidate], wanted: NewProjection, *, budget: int
) -> None:
    """Gives each image and PDF that is wanted inline either its pieces or a reason."""
    documents = [each for each in newest_first if wanted.documents and each.attached.ref.mime_type == PDF]
    images = []
    for each in newest_first:
        if wanted.vision and (mime_type := each.attached.ref.mime_type).startswith("image/"):
            each.attached.reason = why_not_decoded(mime_type)
            images += [] if each.attached.reason else [each]
    with preparer:
        chosen = _choose_documents(preparer, documents, images, wanted, budget=budget)
        _attach(
            [each for each, pdf in chosen if pdf.needs_rewriting], lambda blob: [preparer.rewritten(blob)]
        )
        budget -= sum(encoded_size(pdf.size) for _, pdf in chosen)
        pages = sum(pdf.pages for _, pdf in chosen)
        places = min(wanted.pages_and_images - pages, wanted.documents_and_images - len(chosen))
        _Images(preparer, wanted, places=places, budget=budget).choose(images)
    # Large bytes are read last, when no decoder needs the memory.
    _attach([each for each, pdf in chosen if not pdf.needs_rewriting], lambda blob: [preparer.original(blob)])
    _read_linked(preparer, documents if wanted.link_images else newest_first)


def _choose_documents(
    preparer: Preparer,
    documents: Sequence[Candidate],
    images: Sequence[Candidate],
    wanted: NewProjection,
    *,
    budget: int,
) -> list[tuple[Candidate, Document]]:
    limits, together = wanted.limits_in_force, wanted.pages_and_images
    room = budget * 3 // 4 if images and limits.images else budget
    image_ages = [each.age for each in images[: limits.images]]
    chosen: list[tuple[Candidate, Document]] = []
    pages = 0

    def why_not_size(size: int) -> str | None:
        if encoded_size(size) > min(limits.document_bytes, limits.request_bytes):
            return "it is too large for the request"
        if len(chosen) >= limits.documents:
            return f"the request has reached its limit of {limits.documents} documents"
        return _NO_ROOM if encoded_size(size) > room else None

    def why_not_pages(own: int, age: int) -> str | None:
        if pages + own > limits.document_pages:
            return f"its {own} pages would pass the request's limit of {limits.document_pages}"
        # An old PDF must not keep out the image that the user is asking about now.
        newer_images = bisect_left(image_ages, age)
        if pages + own + newer_images > together:
            return f"its {own} pages and the newer images would pass the request's limit of {together}"
        return _NO_ROOM if len(chosen) + newer_images >= wanted.documents_and_images else None

    for each in documents[_MOST_DOCUMENTS:]:
        each.attached.reason = _NOT_EXAMINED
    for some in batches(documents[:_MOST_DOCUMENTS], _FILES_AT_ONCE):
        examined = _outcomes(
            preparer.examine, (each.blob for each in some if not why_not_size(each.blob.size))
        )
        for each in some:
            if (pdf := examined.get(each.blob)) is None:
                each.attached.reason = why_not_size(each.blob.size)
            elif isinstance(pdf, Unusable):
                each.attached.reason = str(pdf)
            elif reason := why_not_size(pdf.size) or why_not_pages(pdf.pages, each.age):
                each.attached.reason = reason
            else:
                chosen.append((each, pdf))
                room, pages = room - encoded_size(pdf.size), pages + pdf.pages
    return chosen


class _Images:
    """An image's bytes stay the same from turn to turn until the request is full, so prompt caches hit."""

    def __init__(self, preparer: Preparer, wanted: NewProjection, *, places: int, budget: int) -> None:
        self._preparer, self._limits, self._budget = preparer, wanted.limits_in_force, max(budget, 0)
        self._most_bytes = self._limits.image_bytes
        worth_showing = self._budget // min(self._most_bytes, _SMALLEST_IMAGE_BYTES)
        self._places = min(self._limits.images, places, worth_showing)
        self._shown: list[Candidate] = []
        self._is_full = False
        # For each image that has fewer pieces than it wants.
        self._allowed: dict[Attached, int] = {}

    def choose(self, newest_first: Sequence[Candidate]) -> None:
        waiting, unusable = iter(newest_first), 0
        while unusable < _MOST_UNUSABLE_IMAGES:
            at_once = min(_FILES_AT_ONCE, _BYTES_AT_ONCE // self._most_bytes, self._free_places())
            if not (more := list(itertools.islice(waiting, at_once))):
                break
            self._prepare(more)
            self._shown += [each for each in more if each.attached.pieces]
            unusable += sum(not each.attached.pieces for each in more)
            self._share_places()
            self._shrink()
        for each in waiting:
            each.attached.reason = _NOT_EXAMINED if self._free_places() else _NO_ROOM

    def _free_places(self) -> int:
        """Counts those that the slices of the oldest message so far would give up to its other images."""
        oldest = self._shown[-1].age if self._shown else 0
        taken = sum(1 if each.age == oldest else len(each.attached.pieces) for each in self._shown)
        return 0 if self._is_full else self._places - taken

    def _share_places(self) -> None:
        """Newer messages come first. The images of one message share what is left evenly."""
        left, reduced = self._places, []
        for _, of_message in itertools.groupby(self._shown, key=lambda each: each.age):
            fewest_first = sorted(of_message, key=lambda each: len(each.attached.pieces))
            for done, each in enumerate(fewest_first):
                share = min(left, max(1, left // (len(fewest_first) - done)), len(each.attached.pieces))
                left -= share
                if not share:
                    self._leave_out(each)
                elif share < len(each.attached.pieces):
                    self._allowed[each.attached] = share
                    reduced.append(each)
        self._prepare(reduced)
        self._shown = [each for each in self._shown if each.attached.pieces]

    def _shrink(self) -> None:
        while sum(each.attached.bytes_of_pieces for each in self._shown) > self._budget:
            if self._most_bytes == LEAST_IMAGE_BYTES:
                self._leave_out(self._shown.pop())
                continue
            self._most_bytes = most = max(LEAST_IMAGE_BYTES, self._most_bytes // 2)
            self._prepare(
                [each for each in self._shown if any(one.encoded_size > most for one in each.attached.pieces)]
            )

    def _leave_out(self, image: Candidate) -> None:
        image.attached.pieces, image.attached.reason = [], _NO_ROOM
        self._is_full = True

    def _prepare(self, images: Sequence[Candidate]) -> None:
        def make(job: tuple[Blob, int]) -> list[Piece]:
            edge = self._limits.image_edge
            return self._preparer.image(job[0], edge=edge, most_bytes=self._most_bytes, most_pieces=job[1])

        jobs = [(each.blob, self._allowed.get(each.attached, _MOST_PIECES)) for each in images]
        outcomes = _outcomes(make, jobs)
        for each, job in zip(images, jobs, strict=True):
            _give(each.attached, outcomes[job])


def _read_linked(preparer: Preparer, candidates: Sequence[Candidate]) -> None:
    links = (piece for each in candidates for piece in each.attached.pieces if isinstance(piece, Linked))
    distinct = list(set(links))
    whole: dict[Piece, Piece] = dict(zip(distinct, in_parallel(preparer.read, distinct), strict=True))
    for each in candidates:
        each.attached.pieces = [
            whole[one] if isinstance(one, Linked) else one for one in each.attached.pieces
        ]


def _attach(candidates: Sequence[Candidate], make: Callable[[Blob], list[Piece]]) -> None:
    outcomes = _outcomes(make, (each.blob for each in candidates))
    for each in candidates:
        _give(each.attached, outcomes[each.blob])


def _give(attached: Attached, outcome: list[Piece] | Unusable) -> None:
    attached.pieces, attached.reason = (
        ([], str(outcome)) if isinstance(outcome, Unusable) else (outcome, None)
    )


def _outcomes(
    work: Callable[[Subject], Result], subjects: Iterable[Subject]
) -> dict[Subject, Result | Unusable]:
    def outcome(subject: Subject) -> Result | Unusable:
        try:
            return work(subject)
        except Unusable as reason:
            return reason

    distinct = list(dict.fromkeys(subjects))
    return dict(zip(distinct, in_parallel(outcome, distinct), strict=True))
