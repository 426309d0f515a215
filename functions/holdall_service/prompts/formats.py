"""A user's turn in each provider's shape."""

import base64
import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from holdall_service.prompts.parts import Inline, Linked, Shown
from holdall_service.protocol.messages import MessageAttachment
from holdall_service.protocol.projections import Format

Json = dict[str, Any]
_PDF = "application/pdf"
_IMAGE_FIELDS: dict[Format, list[str]] = {
    "openai-chat": ["image_url", "url"],
    "openai-responses": ["image_url"],
    "anthropic": ["source", "data"],
    "blocks": ["source", "data"],
}


@dataclass
class Attached:
    ref: MessageAttachment
    path: str
    inline: Shown | None = None
    reason: str | None = None
    """Why it was wanted inline and is not."""


def turn(form: Format, text: str, attached: Sequence[Attached]) -> Json:
    """Never has an empty part, which providers refuse."""
    whole = with_attachment_lines(text, attached)
    if form == "blocks":
        return {"role": "user", "content": [{"type": "text", "text": whole}, *map(_block, attached)]}
    text_type, part = _PROVIDERS[form]
    parts = [part(each.inline, each.path.rpartition("/")[2]) for each in attached if each.inline]
    return {"role": "user", "content": [{"type": text_type, "text": whole}, *parts] if parts else whole}


def gaps(form: Format, attached: Sequence[Attached]) -> Iterator[tuple[list[int | str], Linked]]:
    """Each linked image, with the JSON path, within its turn, of the string that lacks its base64."""
    with_parts = [each for each in attached if each.inline or form == "blocks"]
    for number, each in enumerate(with_parts, 1):
        if isinstance(each.inline, Linked):
            yield ["content", number, *_IMAGE_FIELDS[form]], each.inline


def with_attachment_lines(text: str, attached: Sequence[Attached]) -> str:
    block = "\n".join(["[attachments]", *map(_line, attached)]) if attached else ""
    return "\n\n".join(each for each in (text, block) if each.strip())


def _line(attached: Attached) -> str:
    ref = attached.ref
    if ref.removed:
        return "- an attachment that has been removed"
    # A name must not pass for the path.
    name = json.dumps(ref.name, ensure_ascii=False) if "→" in ref.name else ref.name
    line = f"- {ref.kind} {name} → {shlex.quote(attached.path)} ({ref.mime_type}, {_readable(ref.size)})"
    if attached.reason:
        return f"{line}. Not shown here, because {attached.reason}."
    return f"{line}. Inspect it with your tools." if ref.kind == "image" and not attached.inline else line


def _readable(size: int) -> str:
    if size < 1024:
        return f"{size}B"
    return f"{size / 1024:.0f}KB" if size < 1024**2 else f"{size / 1024**2:.1f}MB"


def _base64(inline: Shown) -> str:
    return base64.b64encode(inline.data).decode() if isinstance(inline, Inline) else ""


def _data_uri(inline: Shown) -> str:
    return f"data:{inline.mime_type};base64,{_base64(inline)}"


def _chat_part(inline: Shown, file_name: str) -> Json:
    if inline.mime_type == _PDF:
        return {"type": "file", "file": {"filename": file_name, "file_data": _data_uri(inline)}}
    return {"type": "image_url", "image_url": {"url": _data_uri(inline)}}


def _responses_part(inline: Shown, file_name: str) -> Json:
    if inline.mime_type == _PDF:
        return {"type": "input_file", "filename": file_name, "file_data": _data_uri(inline)}
    return {"type": "input_image", "detail": "auto", "image_url": _data_uri(inline)}


def _anthropic_part(inline: Shown, _file_name: str) -> Json:
    source = {"type": "base64", "media_type": inline.mime_type, "data": _base64(inline)}
    return {"type": "document" if inline.mime_type == _PDF else "image", "source": source}


def _block(attached: Attached) -> Json:
    block = {"type": attached.ref.kind, **attached.ref.model_dump(exclude={"kind"}), "path": attached.path}
    if attached.inline:
        block["source"] = {"mime_type": attached.inline.mime_type, "data": _base64(attached.inline)}
    return block | ({"reason": attached.reason} if attached.reason else {})


_PROVIDERS: dict[Format, tuple[str, Callable[[Shown, str], Json]]] = {
    "openai-chat": ("text", _chat_part),
    "openai-responses": ("input_text", _responses_part),
    "anthropic": ("text", _anthropic_part),
}
