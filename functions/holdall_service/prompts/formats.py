"""A conversation in each provider's shape."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from holdall_service.prompts.lines import Attached, Said
from holdall_service.prompts.parts import Inline, Linked, Piece
from holdall_service.protocol.media_types import PDF
from holdall_service.protocol.messages import Role
from holdall_service.protocol.projections import Format

Json = dict[str, Any]
Gap = tuple[list[int | str], Linked]
"""A linked image, and the way through the turns to the string that lacks its base64."""

# Room for a turn with either of these.
OPENING_BYTES = 200
_OLDER_LEFT_OUT = "[Older messages of this conversation have been left out, to fit the request.]"
_ASSISTANT_BEGINS = "[The assistant begins.]"


class _Part(NamedTuple):
    json: Json
    piece: Piece | None = None


def turns(form: Format, conversation: Sequence[Said], *, has_older: bool) -> tuple[list[Json], list[Gap]]:
    """Valid for the provider, whatever the order of roles."""
    shape = _SHAPES[form]
    if form != "blocks":
        _label_documents(conversation, with_extension=form != "bedrock-converse")
    # Anthropic joins a user's turns itself, so without replies each message can keep its own.
    alternates = form == "bedrock-converse" or (
        form == "anthropic" and any(said.role == "assistant" for said in conversation)
    )
    texts = [(said.role, said.whole_text, said.attached) for said in conversation]
    if texts and texts[0][0] == "assistant" and (alternates or has_older):
        texts.insert(0, ("user", _OLDER_LEFT_OUT if has_older else _ASSISTANT_BEGINS, []))
    elif has_older:
        texts[0] = ("user", f"{_OLDER_LEFT_OUT}\n\n{texts[0][1]}", texts[0][2])
    grouped: list[tuple[Role, list[_Part]]] = []
    for role, text, attached in texts:
        if not (alternates and grouped and grouped[-1][0] == role):
            grouped.append((role, []))
        grouped[-1][1].append(_Part(shape.text_fields | {"text": text}))
        grouped[-1][1].extend(part for each in attached for part in _parts(form, each))
    gaps: list[Gap] = [
        ([number, "content", place, *shape.to_base64], part.piece)
        for number, (_, parts) in enumerate(grouped)
        for place, part in enumerate(parts)
        if isinstance(part.piece, Linked)
    ]
    return [{"role": role, "content": _content(shape, parts)} for role, parts in grouped], gaps


def _content(shape: "_Shape", parts: Sequence[_Part]) -> str | list[Json]:
    # This also keeps `input_text`, which is refused there, out of a reply for OpenAI's Responses.
    return parts[0].json["text"] if shape.takes_string and len(parts) == 1 else [each.json for each in parts]


def _parts(form: Format, attached: Attached) -> Iterator[_Part]:
    if form == "blocks" and not attached.pieces:
        yield _Part(_reference(attached) | ({"reason": attached.reason} if attached.reason else {}))
    for piece in attached.pieces:
        yield _Part(_SHAPES[form].part(piece, attached), piece)


def _label_documents(conversation: Sequence[Said], *, with_extension: bool) -> None:
    """Oldest first, and shown or not, so that later messages change no label.

    Bedrock takes only letters, digits, brackets, hyphens and single spaces, and no name twice.
    """
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for each in (each for said in conversation for each in said.attached if each.ref.mime_type == PDF):
        stem = re.sub(r"(?i)\.pdf$", "", each.path.rpartition("/")[2])
        label = stem = (stem if with_extension else re.sub(r"[^A-Za-z0-9]+", "-", stem).strip("-")) or "file"
        while label.lower() in taken:
            repeats[stem] += 1
            label = f"{stem}-{repeats[stem] + 1}"
        taken.add(label.lower())
        each.label = f"{label}.pdf" if with_extension else label


def _base64(piece: Piece) -> str:
    return base64.b64encode(piece.data).decode() if isinstance(piece, Inline) else ""


def _data_uri(piece: Piece) -> str:
    return f"data:{piece.mime_type};base64,{_base64(piece)}"


def _chat_part(piece: Piece, attached: Attached) -> Json:
    if piece.mime_type == PDF:
        return {"type": "file", "file": {"filename": attached.label, "file_data": _data_uri(piece)}}
    return {"type": "image_url", "image_url": {"url": _data_uri(piece)}}


def _responses_part(piece: Piece, attached: Attached) -> Json:
    if piece.mime_type == PDF:
        return {"type": "input_file", "filename": attached.label, "file_data": _data_uri(piece)}
    return {"type": "input_image", "detail": "auto", "image_url": _data_uri(piece)}


def _anthropic_part(piece: Piece, attached: Attached) -> Json:
    source = {"type": "base64", "media_type": piece.mime_type, "data": _base64(piece)}
    if piece.mime_type == PDF:
        return {"type": "document", "source": source, "title": attached.label}
    return {"type": "image", "source": source}


def _converse_part(piece: Piece, attached: Attached) -> Json:
    fields = {"format": piece.mime_type.partition("/")[2], "source": {"bytes": _base64(piece)}}
    return {"document": fields | {"name": attached.label}} if piece.mime_type == PDF else {"image": fields}


def _block(piece: Piece, attached: Attached) -> Json:
    return _reference(attached) | {"source": {"mime_type": piece.mime_type, "data": _base64(piece)}}


def _reference(attached: Attached) -> Json:
    return {"type": attached.ref.kind, **attached.ref.model_dump(exclude={"kind"}), "path": attached.path}


class _Shape(NamedTuple):
    text_fields: Json
    part: Callable[[Piece, Attached], Json]
    to_base64: list[str]
    """The way through an image's part."""
    takes_string: bool
    """As a turn's content, in place of one text part."""


_SHAPES: dict[Format, _Shape] = {
    "openai-chat": _Shape({"type": "text"}, _chat_part, ["image_url", "url"], takes_string=True),
    "openai-responses": _Shape({"type": "input_text"}, _responses_part, ["image_url"], takes_string=True),
    "anthropic": _Shape({"type": "text"}, _anthropic_part, ["source", "data"], takes_string=True),
    "bedrock-converse": _Shape({}, _converse_part, ["image", "source", "bytes"], takes_string=False),
    "blocks": _Shape({"type": "text"}, _block, ["source", "data"], takes_string=False),
}
