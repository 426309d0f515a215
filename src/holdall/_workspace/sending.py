"""Sending workspace changes."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from holdall._http import Api
from holdall_service.protocol.workspaces import Changed, ChangeResult

# In the shape of the protocol's `Change`, but plain: there may be 200,000, and the service checks them.
Change = dict[str, Any]


async def send(api: Api, route: str, node_id: str | None, changes: Sequence[Change]) -> list[ChangeResult]:
    body = to_json({"node_id": node_id, "changes": changes})
    return (await api.post(f"{route}/changes", Changed, body)).changes
