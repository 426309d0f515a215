"""Turning messages into a model's input. An attachment that cannot go inline is a path with a reason."""

import itertools
import json
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from holdall_service.aws.concurrency import in_parallel
from holdall_service.content.sniffing import PDF
from holdall_service.items.entries import Blob
from holdall_service.items.messages import MessageItem
from holdall_service.operations.messages import messages
from holdall_service.operations.messages.prepared_images import Preparer
from holdall_service.operations.store.session import Session
from holdall_service.operations.workspace import pulling
from holdall_service.prompts.formats import Attached, gaps, turn, with_attachment_lines
from holdall_service.prompts.parts import Inline, Linked, Shown, Unusable, encoded_size
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import MESSAGE_IMAGE_TYPES
from holdall_service.protocol.projections import (
    MESSAGES_PER_PROJECTION,
    LinkedImage,
    ModelLimits,
    NewProjection,
    Projection,
)

# Below this an image is hardly worth showing, so older ones are left out instead.
_SMALLEST_IMAGE_BYTES = 60_000
# The JSON around a turn or an attachment, with its reason and, for blocks, its fields.
_WRAPPING_BYTES = 600
_IMAGES_AT_ONCE = 32
_OVER_BUDGET = "the request has no room for it beside the newer ones"


class _Candidate(NamedTuple):
    attached: Attached
    blob: Blob


def project(session: Session, wanted: NewProjection, *, seconds: float) -> Projection:
    """Raises `OutOfTime` if the images take longer than that to prepare."""
    items = _messages(session, wanted.message_ids)
    cited = messages.cited_by(session, items)
    paths = {key: f"{wanted.root.rstrip('/')}/{entry.cited_path}" for key, entry in cited.items()}
    turns = [
        [Attached(messages.reference(each, cited), paths.get(each, "")) for each in item.cited]
        for item in items
    ]
    newest_first = [
        _Candidate(each, cited[each.ref.attachment_id, each.ref.version].content)
        for attached in reversed(turns)
        for each in attached
        if not each.ref.removed
    ]
    limits, preparer = (
        wanted.limits_in_force,
        Preparer(session, seconds=seconds, link_images=wanted.link_images),
    )
    budget = limits.request_bytes - sum(map(_bytes_without_parts, items, turns))
    images = [
        each for each in newest_first if wanted.vision and each.attached.ref.mime_type.startswith("image/")
    ]
    if wanted.documents:
        documents = [each for each in newest_first if each.attached.ref.mime_type == PDF]
        budget -= _inline_documents(preparer, documents, limits, budget=budget * 3 // 4 if images else budget)
    _inline_images(preparer, images, limits, budget=budget)
    return Projection.model_construct(
        messages=[
            turn(wanted.format, item.text, attached) for item, attached in zip(items, turns, strict=True)
        ],
        images=_links(session, wanted, turns),
        files=sorted(pulling.located(entry, entry.cited_path) for entry in cited.values()),
        in_blocks=pulling.in_blocks(cited.values()),
        workspace_id=pulling.info(session).workspace_id,
    )


def _links(session: Session, wanted: NewProjection, turns: Sequence[Sequence[Attached]]) -> list[LinkedImage]:
    @cache
    def url_of(image: Linked) -> str:
        return session.service.presigner.download(image.key)

    return [
        LinkedImage(at=[number, *json_path], url=url_of(image), offset=image.offset, size=image.size)
        for number, attached in enumerate(turns)
        for json_path, image in gaps(wanted.format, attached)
    ]


def _messages(session: Session, message_ids: Sequence[str] | None) -> list[MessageItem]:
    if message_ids is not None:
        return messages.by_ids(session, message_ids)
    most = MESSAGES_PER_PROJECTION
    if len(items := list(itertools.islice(messages.history(session, page_size=most + 1), most + 1))) > most:
        raise Refusal(
            Code.LIMIT_EXCEEDED, f"The session has more than {most} messages. Choose some with message_ids."
        )
    return items


def _bytes_without_parts(item: MessageItem, attached: Sequence[Attached]) -> int:
    names = sum(len(json.dumps([each.ref.name, each.path])) for each in attached)
    return (
        len(json.dumps(with_attachment_lines(item.text, attached)))
        + names
        + _WRAPPING_BYTES * (1 + len(attached))
    )


def _inline_documents(
    preparer: Preparer, documents: Sequence[_Candidate], limits: ModelLimits, *, budget: int
) -> int:
    """Returns the bytes that they take."""
    taken = pages = 0
    for attached, blob in documents:
        try:
            if taken + encoded_size(blob.size) > budget:
                raise Unusable(_OVER_BUDGET if taken else "it is too large for the request")
            if pages + (own := preparer.pages(blob)) > limits.document_pages:
                raise Unusable(f"its {own} pages would pass the request's limit of {limits.document_pages}")
            attached.inline = Inline(PDF, preparer.original(blob))
            taken, pages = taken + attached.inline.encoded_size, pages + own
        except Unusable as reason:
            attached.reason = str(reason)
    return taken


def _inline_images(
    preparer: Preparer, images: Sequence[_Candidate], limits: ModelLimits, *, budget: int
) -> None:
    """An image's bytes stay the same from turn to turn until the request is full, so prompt caches hit."""
    for attached, _ in images:
        attached.reason = (
            _OVER_BUDGET
            if attached.ref.mime_type in MESSAGE_IMAGE_TYPES
            else "models do not take this format"
        )
    waiting = (each for each in images if each.attached.reason == _OVER_BUDGET)
    most = min(limits.images, max(budget, 0) // min(limits.image_bytes, _SMALLEST_IMAGE_BYTES))
    most_bytes = limits.image_bytes
    shown: list[_Candidate] = []
    # A few at a time, so that memory holds little more than the request will.
    while more := list(itertools.islice(waiting, min(_IMAGES_AT_ONCE, most - len(shown)))):
        _prepare(preparer, more, limits.image_edge, most_bytes)
        shown += [each for each in more if each.attached.inline]
        while sum(map(_size, shown)) > budget:
            most_bytes //= 2
            _prepare(
                preparer, [each for each in shown if _size(each) > most_bytes], limits.image_edge, most_bytes
            )


def _size(candidate: _Candidate) -> int:
    return candidate.attached.inline.encoded_size if candidate.attached.inline else 0


def _prepare(preparer: Preparer, candidates: Sequence[_Candidate], edge: int, most_bytes: int) -> None:
    def prepare(blob: Blob) -> Shown | Unusable:
        try:
            return preparer.image(blob, edge=edge, most_bytes=most_bytes)
        except Unusable as reason:
            return reason

    blobs = list({each.blob for each in candidates})
    outcomes = dict(zip(blobs, in_parallel(prepare, blobs), strict=True))
    for attached, blob in candidates:
        outcome = outcomes[blob]
        attached.inline, attached.reason = (
            (None, str(outcome)) if isinstance(outcome, Unusable) else (outcome, None)
        )
