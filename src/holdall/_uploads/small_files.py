"""Uploading many small files inside the requests themselves. A PUT for each would take far longer."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator

from pydantic_core import to_json

from holdall._errors import HoldallError
from holdall._http import Api
from holdall._uploads.packing import content_fields
from holdall._uploads.transfer import Transfer, request_for
from holdall_service.protocol.attachments import Attachments
from holdall_service.protocol.limits import KIB, MIB, UPLOADS_PER_REQUEST

# A larger file is worth a PUT, and a check for a duplicate first. So are small files, if there are few.
_SMALL_BYTES = 128 * KIB
_MANY = 4
# Lambda's 6 MB must also hold the last file, and the escapes of extras that are mostly quotation marks.
_REQUEST_BYTES = 4 * MIB


def small_ones(transfers: list[Transfer]) -> list[Transfer]:
    small = [
        each
        for each in transfers
        if each.content.size <= _SMALL_BYTES and each.declared.purpose != "workspace"
    ]
    return small if len(small) >= _MANY else []


async def send_small(api: Api, route: str, transfers: list[Transfer]) -> None:
    loop = asyncio.get_running_loop()
    requests = _requests(
        transfers, fail=lambda transfer, error: loop.call_soon_threadsafe(transfer.end, error)
    )
    while request := await asyncio.to_thread(next, requests, None):
        batch, body = request
        with request_for(batch):
            stored = await api.post(route, Attachments, body)
        for transfer, attachment in zip(batch, stored.attachments, strict=True):
            transfer.arrived_as(attachment)


def _requests(
    transfers: list[Transfer], *, fail: Callable[[Transfer, HoldallError], object]
) -> Iterator[tuple[list[Transfer], bytes]]:
    batch: list[Transfer] = []
    files: list[bytes] = []
    size = 0
    for transfer in (each for each in transfers if not each.outcome):
        try:
            data = transfer.content.whole()
        except HoldallError as error:
            fail(transfer, error)
            continue
        fields = transfer.declared.model_dump(exclude_none=True)
        files.append(to_json(fields | content_fields(data, hashlib.sha256(data).hexdigest())))
        batch.append(transfer)
        size += len(files[-1])
        if size > _REQUEST_BYTES or len(batch) == UPLOADS_PER_REQUEST:
            yield batch, b'{"files":[%b]}' % b",".join(files)
            batch, files, size = [], [], 0
    if batch:
        yield batch, b'{"files":[%b]}' % b",".join(files)
