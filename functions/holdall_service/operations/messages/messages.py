"""Sending and reading messages. They cite files by id and version only, so a purge need not change them."""

import itertools
import secrets
from collections.abc import Collection, Iterator, Sequence

from holdall_service.items import keys
from holdall_service.items.entries import FileEntry, MessageEntry, cited_key, id_key, message_key
from holdall_service.items.messages import MessageItem
from holdall_service.operations.files import files, views
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import settlement
from holdall_service.protocol.errors import Code, Refusal, idempotency_mismatch
from holdall_service.protocol.limits import EVENT_TEXT_CHARACTERS, MESSAGE_IMAGE_TYPES, MESSAGES, Limits
from holdall_service.protocol.messages import (
    Message,
    MessageAttachment,
    MessagePage,
    NewMessage,
    Role,
    RoleFilter,
)
from holdall_service.protocol.tokens import Scope

Cited = dict[tuple[str, int], FileEntry]


def scope_for(role: Role) -> Scope:
    """A browser's token must not put words in the assistant's mouth, nor a sandbox's in the user's."""
    return Scope.WORKSPACE if role == "assistant" else Scope.MESSAGE


def send(session: Session, wanted: NewMessage, *, idempotency_key: str | None) -> Message:
    asked = list(
        dict.fromkeys(
            (each, None) if isinstance(each, str) else (each.attachment_id, each.version)
            for each in wanted.attachments
        )
    )
    if not (wanted.text.strip() or asked):
        raise Refusal(Code.BAD_REQUEST, "A message needs text or an attachment.")
    settlement.check_bytes("The text", len(wanted.text.encode()), session.limits, "message_text_bytes")
    _require_at_most(len(asked), "attachments", session.limits, "message_attachments")
    message_id = session.head.derive("message", idempotency_key or secrets.token_hex())
    # The digests that 0.1.0 stored lack these fields.
    digested = wanted.model_dump_json(exclude={"role", "reply_to"} if wanted.role == "user" else None)
    request = session.head.derive("request", digested)

    def plan(draft: Draft) -> MessageItem:
        ids = [attachment_id for attachment_id, _ in asked]
        session.index.prefetch([message_key(message_id), *map(id_key, ids), *map(cited_key, ids)])
        if session.index.find_messages([message_key(message_id)]):
            [sent] = by_ids(session, [message_id])
            if sent.request != request and not sent.erased:
                raise idempotency_mismatch()
            return sent
        draft.require_open()
        cited = _citable(session, asked)
        # A reply's files reach a model only as lines of text.
        if wanted.role == "user":
            _require_fit_for_a_model(cited.values(), draft.limits)
        if wanted.reply_to is not None:
            draft.put(_unanswered(session, wanted.reply_to).model_copy(update={"answered_by": message_id}))
        draft.head.last_message = draft.head.sequence + 1
        item = MessageItem(
            key=keys.message(draft.head.sid, draft.head.last_message),
            message_id=message_id,
            request=request,
            at=draft.now,
            role=wanted.role,
            text=wanted.text,
            cited=list(cited),
            workflow=wanted.workflow,
            reply_to=wanted.reply_to,
            is_charged=True,
        )
        if draft.head.messages >= MESSAGES:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"A session can have {MESSAGES} messages. Go on in a new session.",
                limit="session_messages",
            )
        draft.require_quota(files=0, size=item.charged_bytes)
        draft.head.messages += 1
        draft.head.stored_bytes += item.charged_bytes
        draft.append(entry_of(item))
        draft.put(item)
        return item

    return _described(session, [session.commit(plan)])[0]


def entry_of(item: MessageItem) -> MessageEntry:
    return MessageEntry(
        sequence=item.sequence,
        at=item.at,
        message_id=item.message_id,
        role=item.role,
        reply_to=item.reply_to,
        text=item.text if len(item.text) <= EVENT_TEXT_CHARACTERS else None,
        cited=item.cited,
        erased=item.erased or None,
    )


def one(session: Session, message_id: str) -> Message:
    return _described(session, by_ids(session, [message_id]))[0]


def page(session: Session, *, limit: int, after: int, role: RoleFilter) -> MessagePage:
    read = history(session, after=after, page_size=limit + 1 if role == "all" else max(2 * limit + 2, 100))
    found = list(itertools.islice((each for each in read if role in ("all", each.role)), limit + 1))
    next_page = str(found[limit - 1].sequence) if len(found) > limit else None
    return MessagePage(messages=_described(session, found[:limit]), next_page=next_page)


def history(
    session: Session, *, after: int = 0, page_size: int, backwards: bool = False
) -> Iterator[MessageItem]:
    """Oldest first, unless `backwards`. Nothing is read until it is wanted."""
    tables, sid, latest = session.service.tables, session.head.sid, session.head.last_message

    def earlier() -> Iterator[MessageItem]:
        if after + 1 < latest:
            first, last = keys.message(sid, after + 1).sk, keys.message(sid, latest - 1).sk
            yield from tables.query(
                MessageItem,
                keys.messages(sid),
                first=first,
                last=last,
                page_size=page_size,
                backwards=backwards,
            )

    def newest() -> Iterator[MessageItem]:
        # A Query can miss an item of the transaction that the head already shows. GetItem cannot.
        if after < latest and (item := tables.get(MessageItem, keys.message(sid, latest))):
            yield item

    return itertools.chain(newest(), earlier()) if backwards else itertools.chain(earlier(), newest())


def by_ids(session: Session, message_ids: Sequence[str]) -> list[MessageItem]:
    entries = session.index.find_messages(map(message_key, filter(files.is_id, message_ids)))
    for message_id in message_ids:
        if message_key(message_id) not in entries:
            raise Refusal(Code.MESSAGE_NOT_FOUND, f"This session has no message {message_id[:64]!a}.")
    wanted = [keys.message(session.head.sid, entries[message_key(each)].sequence) for each in message_ids]
    found = session.service.tables.get_many(MessageItem, wanted)
    if len(found) < len(entries):
        raise Refusal(Code.BUSY, "A message could not be read. Try again.")
    return [found[key] for key in wanted]


def cited_by(session: Session, items: Sequence[MessageItem]) -> Cited:
    return files.versions_of(session, {each for item in items for each in item.cited})


def reference(citation: tuple[str, int], cited: Cited) -> MessageAttachment:
    attachment_id, version = citation
    if (entry := cited.get(citation)) is None:
        return MessageAttachment(attachment_id=attachment_id, version=version, removed=True)
    return MessageAttachment(
        attachment_id=attachment_id,
        version=version,
        kind=views.kind(entry),
        name=entry.name,
        mime_type=entry.mime_type,
        size=entry.content.size,
        sha256=entry.content.sha256,
    )


def _described(session: Session, items: Sequence[MessageItem]) -> list[Message]:
    cited = cited_by(session, items)
    return [
        Message(
            message_id=item.message_id,
            sequence=item.sequence,
            created_at=item.at,
            role=item.role,
            text=item.text,
            attachments=[reference(each, cited) for each in item.cited],
            workflow=item.workflow,
            reply_to=item.reply_to,
            answered_by=item.answered_by,
            erased=item.erased,
        )
        for item in items
    ]


def _unanswered(session: Session, message_id: str) -> MessageItem:
    [item] = by_ids(session, [message_id])
    if item.role != "user":
        raise Refusal(
            Code.BAD_REQUEST, f"reply_to must name a user's message, and '{message_id}' is a reply."
        )
    if item.answered_by:
        raise Refusal(Code.ALREADY_ANSWERED, f"Message '{message_id}' has its answer: '{item.answered_by}'.")
    return item


def _citable(session: Session, asked: Sequence[tuple[str, int | None]]) -> Cited:
    ids = [attachment_id for attachment_id, version in asked if version is None]
    try:
        present = dict(zip(ids, files.require_listed(session, ids), strict=True))
    except Refusal:
        uploads = settlement.load(session, filter(files.is_id, ids)).values()
        if unfinished := next((each for each in uploads if each.unread), None):
            raise Refusal(
                Code.UPLOAD_UNFINISHED,
                f"Upload '{unfinished.upload_id}' is still {unfinished.state}. Send once it is ready.",
            ) from None
        raise
    stored = files.versions_of(session, [(each, version) for each, version in asked if version is not None])
    cited: Cited = {}
    for attachment_id, version in asked:
        entry = present[attachment_id] if version is None else stored.get((attachment_id, version))
        if entry is None or not entry.listed:
            # This says why, unless the version is the file's deletion.
            files.require_version(session, attachment_id, version)
            raise Refusal(Code.ATTACHMENT_NOT_FOUND, f"Version {version} of '{attachment_id}' is a deletion.")
        cited[attachment_id, entry.version] = entry
    return cited


def _require_fit_for_a_model(entries: Collection[FileEntry], limits: Limits) -> None:
    images = [each for each in entries if each.mime_type in MESSAGE_IMAGE_TYPES]
    _require_at_most(len(images), "images", limits, "message_images")
    for entry in entries:
        limit_name = "message_image_bytes" if entry.mime_type in MESSAGE_IMAGE_TYPES else "message_file_bytes"
        settlement.check_limit(entry.name, entry.content.size, limits, limit_name)


def _require_at_most(amount: int, what: str, limits: Limits, limit_name: str) -> None:
    if amount > (limit := getattr(limits, limit_name)):
        raise Refusal(
            Code.LIMIT_EXCEEDED,
            f"The message has {amount} {what}, and the limit is {limit} ({limit_name}).",
            limit=limit_name,
        )
