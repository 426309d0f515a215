"""A small file on its way into a bundle. Nothing that its sender says of it is believed."""

import binascii
import zlib
from typing import NamedTuple

from isal import isal_zlib

from holdall_service.content.examination import Examined, examine_small
from holdall_service.protocol.errors import Code, Refusal
from holdall_service.protocol.limits import MEMBER_BYTES
from holdall_service.protocol.workspaces import Change

_RAW = -zlib.MAX_WBITS


class Member(NamedTuple):
    examined: Examined
    packed: bytes
    """Raw deflate if that is smaller than the file, and else the file."""


def read_member(change: Change) -> Member:
    """Never holds more than the declared size, and never more than the limit."""
    try:
        sent = binascii.a2b_base64(change.content or "", strict_mode=True)
    except ValueError:
        raise Refusal(Code.BAD_REQUEST, f"The content of '{change.path}' is not base64.") from None
    size = len(sent) if change.size is None else change.size
    if size > MEMBER_BYTES:
        raise Refusal(
            Code.LIMIT_EXCEEDED,
            f"'{change.path}' is {size} bytes, and `content` may be {MEMBER_BYTES} at most. "
            'Upload it with `purpose: "workspace"`, and give its `upload_id`.',
        )
    deflated = change.encoding == "deflate"
    data = _inflate(sent, size, change.path) if deflated else sent
    examined = examine_small(data)
    require_as_declared(change, size=examined.size, sha256=examined.sha256)
    packed = sent if deflated else isal_zlib.compress(data, 2, _RAW)
    return Member(examined, packed if len(packed) < size else data)


def require_as_declared(change: Change, *, size: int, sha256: str) -> None:
    if change.size not in (None, size) or change.sha256 not in (None, sha256):
        differs = "SHA-256" if change.size in (None, size) else "size"
        raise Refusal(
            Code.CONTENT_MISMATCH, f"The bytes of '{change.path}' do not have the declared {differs}."
        )


def _inflate(packed: bytes, size: int, path: str) -> bytes:
    # zlib, not ISA-L: these bytes go into zips unchanged, so the strictest common reader must accept them.
    inflater = zlib.decompressobj(_RAW)
    try:
        data = inflater.decompress(packed, size + 1)
    except zlib.error:
        data = b""
    if len(data) > size:
        raise Refusal(Code.CONTENT_MISMATCH, f"'{path}' inflates past its declared size.")
    if not inflater.eof or inflater.unused_data:
        raise Refusal(Code.CONTENT_MISMATCH, f"The content of '{path}' is not one whole raw deflate stream.")
    return data
