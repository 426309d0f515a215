"""Turning messages into a model's input. An attachment that cannot go inline is a path with a reason."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache

from holdall_service.aws.concurrency import batches
from holdall_service.items.messages import MessageItem
from holdall_service.operations.messages import messages
from holdall_service.operations.messages.prepared_files import Preparer
from holdall_service.operations.messages.shown_files import Candidate, show
from holdall_service.operations.store.session import Session
from holdall_service.operations.workspace import pulling
from holdall_service.prompts import formats
from holdall_service.prompts.lines import WRAPPING_BYTES, Attached, Said
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.projections import (
    MESSAGES_PER_PROJECTION,
    PROJECTION_TEXT_BYTES,
    LinkedImage,
    NewProjection,
    Projection,
)

_MESSAGES_AT_ONCE = 100


def project(session: Session, wanted: NewProjection, *, seconds: float) -> Projection:
    """Raises `OutOfTime` if the files take longer than that to prepare."""
    preparer = Preparer(session, seconds=seconds, link_images=wanted.link_images)
    request_bytes = wanted.limits_in_force.request_bytes - formats.OPENING_BYTES
    is_whole = wanted.message_ids is None
    room = min(PROJECTION_TEXT_BYTES, request_bytes) if is_whole else PROJECTION_TEXT_BYTES
    items = _read(session, wanted.message_ids, room)
    cited = messages.cited_by(session, items)
    paths = {key: f"{wanted.root.rstrip('/')}/{entry.cited_path}" for key, entry in cited.items()}
    newest_first: list[Said] = []
    text_bytes = 0
    for item in items[:MESSAGES_PER_PROJECTION]:
        attached = [Attached(messages.reference(each, cited), paths.get(each, "")) for each in item.cited]
        said = Said(item.role, item.text, attached, erased=item.erased)
        if text_bytes + (size := said.bytes_without_pieces) > room and newest_first:
            break
        newest_first.append(said)
        text_bytes += size
    kept = len(newest_first)
    if kept < len(items) and not is_whole:
        raise Refusal(
            Code.LIMIT_EXCEEDED,
            f"The messages' text and attachment lines take more than {PROJECTION_TEXT_BYTES:,} bytes. "
            "Choose fewer with message_ids.",
        )
    # The head does not count the messages that 0.1.0 stored.
    left_out = max(session.head.messages, len(items)) - kept if kept < len(items) else 0
    candidates = [
        Candidate(each, cited[each.ref.attachment_id, each.ref.version].content, age)
        for age, said in enumerate(newest_first)
        for each in said.attached
        if said.role == "user" and not each.ref.removed
    ]
    show(preparer, candidates, wanted, budget=request_bytes - text_bytes)
    turns, gaps = formats.turns(wanted.format, newest_first[::-1], has_older=left_out > 0)
    url_of = cache(session.service.presigner.download)
    entries = [cited[each] for each in {each for item in items[:kept] for each in item.cited} & cited.keys()]
    return Projection.model_construct(
        messages=turns,
        left_out=left_out,
        images=[
            LinkedImage(at=at, url=url_of(link.key), offset=link.offset, size=link.size) for at, link in gaps
        ],
        files=sorted(pulling.located(entry, entry.cited_path) for entry in entries),
        in_blocks=pulling.in_blocks(entries),
        workspace_id=pulling.info(session).workspace_id,
    )


def _read(session: Session, message_ids: Sequence[str] | None, room: int) -> list[MessageItem]:
    """Newest first. It stops after the first message that is surely one too many, or too long."""
    items: list[MessageItem] = []
    least_bytes = 0
    if message_ids is None:
        newest_first = messages.history(session, page_size=MESSAGES_PER_PROJECTION, backwards=True)
    else:
        newest_first = _chosen(session, message_ids[::-1])
    for item in itertools.islice(newest_first, MESSAGES_PER_PROJECTION + 1):
        items.append(item)
        least_bytes += len(item.text) + WRAPPING_BYTES * len(item.cited)
        if least_bytes > room and len(items) > 1:
            break
    return items


def _chosen(session: Session, message_ids: Sequence[str]) -> Iterator[MessageItem]:
    for some in batches(message_ids, _MESSAGES_AT_ONCE):
        yield from messages.by_ids(session, some)
