"""Large files sent as patches, over plain HTTP."""

import base64
import random

from holdall._disk.cutting import blocks_of
from holdall_service.protocol import blocks
from tests.support.tenants import eventually, ok, sha256

BLOCK = 64 * 1024


def text(size, seed=0):
    """Compresses to about half, and repeats nowhere."""
    return random.Random(seed).randbytes(size // 2).hex().encode()


def base_of(session, path):
    base = ok(session.http.get(f"{session.path}/workspace/base", params={"path": path}))
    return base["sha256"], blocks.blocks_in(base64.b64decode(base["table"])) if base["table"] else []


def of_one_size(data):
    """Enough for an append or a change in place."""
    return (data[start : start + BLOCK] for start in range(0, len(data), BLOCK))


def by_content(data):
    return blocks_of([data])


def patch_of(data, base_blocks=(), cut=of_one_size):
    known, records = {block.digest: place for place, block in enumerate(base_blocks)}, []
    for piece in cut(data):
        if (place := known.get(blocks.digest(piece))) is not None:
            records.append(blocks.RECORD.pack(blocks.COPY, place, 1))
        else:
            packed = blocks.deflated(piece)
            records.append(blocks.RECORD.pack(blocks.NEW, len(piece), len(packed)) + packed)
    return b"".join(records)


def table_bytes(data, base_blocks):
    """For a file of one window, some of it new: a header, the packs and the rows."""
    digests = [blocks.digest(data[start : start + BLOCK]) for start in range(0, len(data), BLOCK)]
    packs = {block.pack for block in base_blocks if block.digest in digests}
    return 8 + 20 * (len(packs) + 1) + 32 * len(digests)


def staged(session, data, patch, base=None):
    """The upload, once it is staged or has failed."""
    declared = {"purpose": "workspace", "sha256": sha256(data), "patch": {"size": len(patch), "base": base}}
    upload = session.begin("large", data, **declared)
    session.put_all(upload, patch)
    session.complete(upload)
    return eventually(lambda: (now := session.status(upload))["state"] in ("staged", "failed") and now)


def write_large(session, path, data, cut=of_one_size):
    base, base_blocks = base_of(session, path)
    upload = staged(session, data, patch_of(data, base_blocks, cut), base)
    return session.change({"path": path, "upload_id": upload["upload_id"]})[0]["attachment_id"]
