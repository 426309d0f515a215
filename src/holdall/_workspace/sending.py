"""Sending workspace changes."""

import binascii
from collections.abc import Sequence
from typing import Any

from isal import isal_zlib
from pydantic_core import to_json

from holdall._http import Api
from holdall_service.protocol.workspaces import Changed, ChangeResult

# In the shape of the protocol's `Change`, but plain: there may be 200,000, and the service checks them.
Change = dict[str, Any]


def content_fields(data: bytes, sha256: str) -> Change:
    packed = isal_zlib.compress(data, 2, -isal_zlib.MAX_WBITS)
    fields: Change = {"size": len(data), "sha256": sha256}
    if len(packed) < len(data):
        fields["encoding"], data = "deflate", packed
    return fields | {"content": binascii.b2a_base64(data, newline=False).decode()}


async def send(api: Api, route: str, node_id: str | None, changes: Sequence[Change]) -> list[ChangeResult]:
    body = to_json({"node_id": node_id, "changes": changes})
    return (await api.post(f"{route}/changes", Changed, body)).changes
