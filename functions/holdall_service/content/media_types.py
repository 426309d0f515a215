"""A file's media type, from its bytes first, then its name, then what its sender declared."""

import re

from holdall_service.content.extensions import NARROWER_TYPES, OPAQUE_TYPES, TEXT_TYPES, extension_of
from holdall_service.content.sniffing import BINARY, EMPTY, MP4, TEXT
from holdall_service.protocol.attachments import Kind
from holdall_service.protocol.media_types import PDF

_UNKNOWN = "application/octet-stream"
_PLAIN = "text/plain"
_MARKUP = {"text/html", "image/svg+xml", "application/xml"}
_TEXTUAL = set(TEXT_TYPES.values())
_RASTER = {
    f"image/{each}"
    for each in ("png", "jpeg", "gif", "webp", "avif", "heic", "heif", "bmp", "tiff", "x-icon", "jp2", "jxl")
}
_KINDS: dict[str, Kind] = {"image": "image", "audio": "audio", "video": "video"}
# What clients send when they do not know, or about the request instead of the file.
_MEANINGLESS = ("binary/", "multipart/", "application/x-www-form-urlencoded")
# RFC 6838's names, then any parameters in printable ASCII.
_NAME = r"[a-z0-9][a-z0-9!#$&^_.+-]{0,126}"
_DECLARATION = re.compile(rf" *({_NAME}/{_NAME}) *(?:;[ -~]*)?", re.ASCII | re.IGNORECASE)


def media_type(sniffed: str, name: str, declared: str | None) -> str:
    """The lower-case type, without parameters, of a file whose bytes `sniffing.sniff` found to be `sniffed`.

    Neither the name nor the declaration can overrule a recognised format, or make unrecognised bytes
    inline. A malformed declaration is ignored.
    """
    extension = extension_of(name)
    if sniffed == TEXT:
        return TEXT_TYPES.get(extension) or _declared_text(declared) or _PLAIN
    if sniffed in _MARKUP:
        return _markup_type(sniffed, TEXT_TYPES.get(extension, _PLAIN))
    if sniffed == EMPTY:
        named = TEXT_TYPES.get(extension) or OPAQUE_TYPES.get(extension) or _declared_text(declared)
        return named if named and kind_of(named) == "file" else _UNKNOWN
    if sniffed == BINARY:
        return OPAQUE_TYPES.get(extension) or _declared_opaque(declared) or _UNKNOWN
    if sniffed == MP4 and kind_of(_parse(declared)) == "audio":
        return "audio/mp4"
    return NARROWER_TYPES.get(sniffed, {}).get(extension) or ("video/mp4" if sniffed == MP4 else sniffed)


def is_inline(mime_type: str) -> bool:
    """Whether a browser may show it: only raster images, audio, video, PDF and plain text."""
    if kind_of(mime_type) in ("audio", "video"):
        # Browsers render any type that ends in +xml as a document, scripts included.
        return "+xml" not in mime_type
    return mime_type in _RASTER or mime_type in (PDF, _PLAIN)


def kind_of(mime_type: str) -> Kind:
    return _KINDS.get(mime_type.partition("/")[0], "file")


def _markup_type(sniffed: str, named: str) -> str:
    """Markdown, templates and components may begin with a tag, so the type from the name usually wins."""
    # An XML declaration alone is weak evidence, so it overrules only a plain-text name.
    overruled = {_PLAIN} if sniffed == "application/xml" else {_PLAIN, "application/xml", "image/svg+xml"}
    return sniffed if named in overruled else named


def _parse(declared: str | None) -> str:
    """The declared type alone; empty if it is absent, malformed or says nothing."""
    match = _DECLARATION.fullmatch(declared or "")
    stated = match[1].lower() if match else ""
    return "" if stated.startswith(_MEANINGLESS) else stated


def is_textual(mime_type: str) -> bool:
    if mime_type in _TEXTUAL or mime_type.startswith("text/"):
        return True
    return mime_type.startswith("application/") and mime_type.endswith(("+json", "+xml", "+yaml"))


def _declared_text(declared: str | None) -> str | None:
    stated = _parse(declared)
    return stated if is_textual(stated) else None


def _declared_opaque(declared: str | None) -> str | None:
    stated = _parse(declared)
    return None if is_inline(stated) or is_textual(stated) or kind_of(stated) != "file" else stated
