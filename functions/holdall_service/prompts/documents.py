"""Proving that a PDF opens, and counting its pages. Only this loads pypdf."""

import io
import logging

from pypdf import PdfReader

from holdall_service.prompts.parts import Unusable

# pypdf's warnings quote the file's content, which must stay out of the logs.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def count_pages(data: bytes) -> int:
    try:
        reader = PdfReader(io.BytesIO(data), strict=True)
        pages = 0 if reader.is_encrypted else len(reader.pages)
    except Exception as error:
        raise Unusable("it is damaged, cut short or encrypted") from error
    if not pages:
        raise Unusable("it is empty or encrypted")
    return pages
