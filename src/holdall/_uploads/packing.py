"""Encoding a small file's bytes as JSON fields, to travel inside a request."""

import binascii
from typing import Any

from isal import isal_zlib


def content_fields(data: bytes, sha256: str) -> dict[str, Any]:
    packed = isal_zlib.compress(data, 2, -isal_zlib.MAX_WBITS)
    fields = {"size": len(data), "sha256": sha256}
    if len(packed) < len(data):
        fields["encoding"], data = "deflate", packed
    return fields | {"content": binascii.b2a_base64(data, newline=False).decode()}
