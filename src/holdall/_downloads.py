"""Downloading a stored object through a short-lived link, despite dropped connections and expired links."""

import asyncio
import hashlib
import io
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

import httpx

from holdall._blocks import InBlocks
from holdall._destinations import Destination
from holdall._errors import (
    ConnectionFailed,
    CorruptDownload,
    HoldallError,
    NotFound,
    Unavailable,
    UnexpectedAnswer,
)
from holdall._http import Api, refusal_in
from holdall._progress import Meter, OnProgress
from holdall._retries import Backoff
from holdall._tasks import to_thread_uncancelled
from holdall_service.protocol.limits import MIB

_WRITE_BYTES = MIB


@dataclass(frozen=True, kw_only=True)
class RemoteFile:
    name: str
    size: int
    sha256: str | None
    url: str = field(repr=False)
    fresh_url: Callable[[], Awaitable[str]]
    offset: int | None = None
    """If set, only the `size` bytes from here in the object are wanted."""
    in_blocks: InBlocks | None = None
    """If set, the bytes come from there. The link would make the service assemble the file."""


async def fetched(api: Api, stored: RemoteFile) -> bytes:
    buffer = io.BytesIO()
    await Download(api, stored, buffer, None).run()
    return buffer.getvalue()


async def saved(
    api: Api, stored: RemoteFile, destination: Destination, progress: OnProgress | None, *, identity: str
) -> Path:
    async with destination.writing(identity=identity) as file:
        await Download(api, stored, file, progress).run()
    return destination.path


class Download:
    """Continues from whatever `file` holds. Returns only if the size and any hash are right."""

    def __init__(self, api: Api, stored: RemoteFile, file: BinaryIO, progress: OnProgress | None) -> None:
        self._api = api
        self._stored = stored
        self._file = file
        self._meter = Meter(stored.size, progress)
        self._digest = hashlib.sha256()
        self._url = stored.url
        self._etag: str | None = None

    async def run(self) -> None:
        while piece := await asyncio.to_thread(self._file.read, _WRITE_BYTES):
            self._digest.update(piece)
        in_blocks = self._stored.in_blocks
        # The second try starts from nothing, in case the bytes left by an earlier process were at fault.
        for _ in range(2):
            self._meter.set(self._file.tell())
            await (self._fetch_blocks(in_blocks) if in_blocks else self._fetch_rest())
            hash_is_right = self._stored.sha256 in (None, self._digest.hexdigest())
            if hash_is_right and self._file.tell() == self._stored.size:
                return
            self._start_over()
        if in_blocks:
            # An erased block reads as a wrong one. Asking for a link then fails with the reason.
            await self._stored.fresh_url()
        raise CorruptDownload(f"The bytes received for {self._stored.name} are not those that were stored.")

    async def _fetch_blocks(self, in_blocks: InBlocks) -> None:
        """Ends early at a wrong block."""
        start, received = self._stored.offset or 0, self._file.tell()
        if received >= self._stored.size:
            return
        try:
            with suppress(CorruptDownload):
                async with aclosing(in_blocks.read(start + received, start + self._stored.size)) as windows:
                    async for pieces in windows:
                        await to_thread_uncancelled(self._append, *pieces)
                        self._meter.set(self._file.tell())
        except NotFound:
            await self._stored.fresh_url()
            raise
        # If the hash turns out wrong, a local block may have had the digest of another.
        in_blocks.forget_old_file()

    async def _fetch_rest(self) -> None:
        backoff = Backoff(self._api.retries)
        furthest, was_missing = self._file.tell(), False
        while self._file.tell() < self._stored.size:
            try:
                await self._fetch_once()
            except NotFound:
                # Retrying a missing object is useless. A fresh link may point elsewhere, or fail with a
                # reason.
                self._url = await self._stored.fresh_url()
                if was_missing:
                    raise
                was_missing = True
            except HoldallError as error:
                if self._file.tell() > furthest:
                    furthest = self._file.tell()
                    backoff.reset()
                await backoff.pause_or_raise(error)
                if not isinstance(error, Unavailable):
                    self._url = await self._stored.fresh_url()

    async def _fetch_once(self) -> None:
        headers = {"Accept-Encoding": "identity"}
        offset, received = self._stored.offset, self._file.tell()
        if offset is not None:
            headers["Range"] = f"bytes={offset + received}-{offset + self._stored.size - 1}"
        elif received:
            headers["Range"] = f"bytes={received}-"
            if self._etag:
                headers["If-Range"] = self._etag
        async with self._api.link("GET", self._url, headers=headers) as response:
            if not response.is_success:
                raise await refusal_in(response)
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                if offset is not None:
                    raise UnexpectedAnswer(f"A request for part of {self._stored.name} got all of it.")
                self._start_over()
            self._etag = response.headers.get("ETag")
            await self._receive(response)
        if self._file.tell() < self._stored.size:
            raise ConnectionFailed(f"The download of {self._stored.name} ended early.")

    async def _receive(self, response: httpx.Response) -> None:
        gathered = bytearray()
        try:
            async for piece in response.aiter_raw():
                gathered += piece
                if len(gathered) >= _WRITE_BYTES:
                    full, gathered = gathered, bytearray()
                    await asyncio.to_thread(self._append, full)
                    self._meter.set(self._file.tell())
                    if self._file.tell() > self._stored.size:
                        return
        finally:
            self._append(gathered)
        self._meter.set(self._file.tell())

    def _append(self, *pieces: bytearray | memoryview) -> None:
        for piece in pieces:
            self._file.write(piece)
            self._digest.update(piece)

    def _start_over(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._digest = hashlib.sha256()
