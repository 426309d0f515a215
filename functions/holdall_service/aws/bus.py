"""EventBridge."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from holdall_service.aws.clients import Clients
from holdall_service.aws.concurrency import attempts, batches, in_parallel

_ENTRIES_PER_CALL = 10


class Announcement(NamedTuple):
    detail_type: str
    detail: dict[str, Any]


class Bus:
    def __init__(self, clients: Clients, *, name: str, source: str) -> None:
        self._clients = clients
        self._fields = {"EventBusName": name, "Source": source}

    @property
    def client(self) -> Any:
        return self._clients.get("events")

    def put(self, announcements: Sequence[Announcement]) -> None:
        entries = [
            self._fields | {"DetailType": kind, "Detail": json.dumps(detail)}
            for kind, detail in announcements
        ]
        in_parallel(self._put, batches(entries, _ENTRIES_PER_CALL), workers=4)

    def _put(self, entries: Sequence[dict[str, str]]) -> None:
        # Single entries can fail even though the response is a 200.
        for _ in attempts(seconds=5):
            results = self.client.put_events(Entries=entries)["Entries"]
            if not (
                entries := [
                    each for each, result in zip(entries, results, strict=True) if result.get("ErrorCode")
                ]
            ):
                return
