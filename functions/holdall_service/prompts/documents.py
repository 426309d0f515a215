"""Proving that a PDF opens, counting its pages, and rewriting it if need be. It runs in a decoder.

A provider's parser may be strict, so a PDF is sent unchanged only if pypdf's strict mode takes it. Any other
is left to PDFium, which is Chrome's viewer.
"""

import io
import json
import logging
import re
from contextlib import closing

import pypdfium2
from pypdf import PdfReader, apply_configuration
from pypdf.errors import LimitReachedError
from pypdfium2 import raw

from holdall_service.prompts.parts import Inline, Unusable
from holdall_service.protocol.media_types import PDF

# Only streams of objects and cross-references are inflated here, never a page's text or images. Parsing a
# larger one would pass the decoder's bound on time, so this gives that verdict at once.
_MOST_STREAM_BYTES = 8_000_000
_REASONS = {
    raw.FPDF_ERR_SUCCESS: "it has no pages",
    raw.FPDF_ERR_PASSWORD: "it needs a password to open",
    raw.FPDF_ERR_SECURITY: "it is encrypted for a certificate or a special viewer",
}
_DAMAGED = "it is damaged or cut short"
_REPAIRED = "The file is damaged, and this copy is repaired, so parts may be missing."
# A copy's id is random, which would spoil prompt caching. After a repair, its Info names a missing object.
_ID_AND_INFO = re.compile(rb"/ID ?\[<[0-9A-Fa-f]*><[0-9A-Fa-f]*>\]|/Info \d+ \d+ R")
# So would the time in a new document. Its stand-in has the same length, which keeps the offsets true.
_CREATED = re.compile(rb"(?<=/CreationDate\(D:)\d{14}(?=[^)]{,9}\)/Creator\(PDFium\))")
# PDFium keeps the old cross-reference streams. A parser that reads every object would find the lock there.
_OLD_LOCK = re.compile(rb"/Encrypt \d+ \d+ R(?=[^\r\n]{,999}/Type/XRef)")

# pypdf's warnings quote the file's content, which must stay out of the logs.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def examine(data: bytes) -> list[Inline]:
    """Gives, as JSON, its pages, its size as it would be sent, and whether it needs rewriting."""
    if pages := _pages_if_sound(data):
        found = pages, len(data), False
    else:
        copy, pages = _sound_copy(data)
        found = pages, len(copy.data), True
    return [Inline("application/json", json.dumps(found).encode())]


def rewrite(data: bytes) -> list[Inline]:
    """A copy with no encryption and a sound structure. The same input gives the same bytes."""
    return [_sound_copy(data)[0]]


def _sound_copy(data: bytes) -> tuple[Inline, int]:
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            note = "" if raw.FPDF_DocumentHasValidCrossReferenceTable(document) else _REPAIRED
            if pages := _pages_if_sound(copy := _saved(document)):
                return Inline(PDF, copy, note), pages
            # The tree of pages is itself broken, so they move to a new one.
            with closing(pypdfium2.PdfDocument.new()) as new:
                new.import_pages(document)
                if pages := _pages_if_sound(copy := _CREATED.sub(b"20000101000000", _saved(new))):
                    return Inline(PDF, copy, _REPAIRED), pages
    except pypdfium2.PdfiumError as error:
        raise Unusable(_REASONS.get(error.err_code, _DAMAGED)) from error
    raise Unusable(_DAMAGED)


def _saved(document: pypdfium2.PdfDocument) -> bytes:
    document.save(buffer := io.BytesIO(), flags=raw.FPDF_REMOVE_SECURITY)
    body, word, trailer = buffer.getvalue().rpartition(b"trailer")
    return _OLD_LOCK.sub(lambda found: b" " * len(found[0]), body) + word + _ID_AND_INFO.sub(b"", trailer)


def _pages_if_sound(data: bytes) -> int:
    try:
        with apply_configuration(zlib_maximum_output_length=_MOST_STREAM_BYTES):
            reader = PdfReader(io.BytesIO(data), strict=True)
            # Other parsers do not search as far as pypdf for a file's two ends.
            is_bare = data.startswith(b"%PDF-") and b"%%EOF" in data[-1024:]
            return len(reader.pages) if is_bare and not reader.is_encrypted else 0
    except MemoryError:
        raise
    except (LimitReachedError, RecursionError) as error:
        raise Unusable("its structure is too large or too deeply nested to decode") from error
    except Exception:
        return 0
