"""Reading and downloading files by path."""

import asyncio
import base64
import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from holdall._arguments import At, StoredPath, path_of, require_mapping
from holdall._blocks import in_blocks
from holdall._destinations import Destination, Where
from holdall._downloads import RemoteFile, fetched, saved
from holdall._errors import Conflict, HoldallError, InvalidRequest, LimitExceeded
from holdall._files import batches
from holdall._files.listing import AsyncListing, about
from holdall._progress import OnProgress
from holdall_service.protocol.attachments import Meta
from holdall_service.protocol.errors import Code
from holdall_service.protocol.files import Entry, LinkedEntry

# These are about one path. Any other error would be the same for the rest.
_PATH_ERRORS = {Code.PATH_NOT_FOUND, Code.PATH_CONFLICT, Code.INVALID_PATH, Code.PRUNED}


class Loaded(NamedTuple):
    """A file's bytes, and the entry of the version that they are."""

    entry: Entry
    data: bytes


class AsyncReading(AsyncListing):
    """A base of `AsyncFiles`."""

    async def read(
        self, path: StoredPath, at: At | None = None, *, start: int | None = None, stop: int | None = None
    ) -> bytes:
        """A file's bytes, checked against their hash.

        `start` and `stop` mean what they do in a slice. Only that part of a file over 1 MiB is fetched, so
        only its length can be checked.
        """
        return await self._bytes(await self._file(path, at, inline=True), start, stop)

    async def load(self, path: StoredPath, at: At | None = None, *, largest: int | None = None) -> Loaded:
        """Like `read`, with the file's entry. A file of more than `largest` bytes raises `LimitExceeded`."""
        entry = await self._file(path, at, inline=True)
        if largest is not None and entry.size > largest:
            raise LimitExceeded(f"'{entry.path}' has {entry.size:,} bytes, over the limit of {largest:,}.")
        return Loaded(without_link(entry), await self._bytes(entry))

    async def read_many(
        self, paths: Iterable[str], at: At | None = None, *, skip_unreadable: bool = False
    ) -> dict[str, bytes]:
        """Each file's bytes, as of one moment. Thousands of small ones take a few requests.

        `skip_unreadable` leaves out a path at which there is no file, and does not raise.
        """
        if isinstance(paths, str):
            raise InvalidRequest("read_many takes a list of paths, not one path.")
        wanted = list(paths)
        found: dict[str, bytes] = {}

        async def read_alone(path: str, point: int) -> None:
            try:
                found[path] = await self.read(path, point)
            except HoldallError as error:
                if not (skip_unreadable and error.code in _PATH_ERRORS):
                    raise

        await batches.fetch(
            self._api, self._workspace_route, wanted, at, take=found.__setitem__, alone=read_alone
        )
        return {path: found[path] for path in wanted if path in found}

    async def download(
        self,
        path: StoredPath,
        to: Where = None,
        *,
        at: At | None = None,
        overwrite: bool = False,
        progress: OnProgress | None = None,
    ) -> Path:
        """Saves a file as the session's `download` does, and returns the local path."""
        stored = self._stored(await self._file(path, at, inline=False))
        destination = _destination(path, to, overwrite)
        return await saved(self._api, stored, destination, progress, identity=stored.sha256 or "")

    async def download_many(
        self, targets: Mapping[str, Where], *, at: At | None = None, overwrite: bool = False
    ) -> None:
        """Like `download` for each path, as of one moment. Thousands of small files take a few requests."""
        require_mapping(targets)
        destinations = await asyncio.to_thread(_destinations, targets, overwrite)

        def save(path: str, data: bytes) -> None:
            destinations[path].put(data)

        async def download_alone(path: str, point: int) -> None:
            await self.download(path, targets[path], at=point, overwrite=overwrite)

        await batches.fetch(self._api, self._workspace_route, targets, at, take=save, alone=download_alone)

    async def _bytes(self, entry: LinkedEntry, start: int | None = None, stop: int | None = None) -> bytes:
        if entry.content is not None:
            whole = base64.b64decode(entry.content)
            if hashlib.sha256(whole).hexdigest() == entry.sha256:
                return whole[start:stop]
        stored, wanted = self._stored(entry), range(entry.size)[start:stop]
        if len(wanted) < entry.size:
            stored = replace(stored, offset=wanted.start, size=len(wanted), sha256=None)
        return await fetched(self._api, stored)

    async def _file(self, path: StoredPath, at: At | None, *, inline: bool) -> LinkedEntry:
        query = about(path, at, follow=True, inline=inline)
        entry = await self._api.get(f"{self._route}/file", LinkedEntry, query)
        if entry.type != "file":
            detail = f"'{path_of(path) or '.'}' is a {entry.type}, not a file."
            raise Conflict(detail, code=Code.PATH_CONFLICT.value)
        return entry

    def _stored(self, entry: LinkedEntry) -> RemoteFile:
        async def fresh_url() -> str:
            # By id and version, since the path may hold other bytes by now.
            route = f"{self._route}/artifacts/{entry.attachment_id}"
            return (await self._api.get(route, Meta, {"version": entry.version, "inline": False})).url

        assert entry.url, "a file has a link"
        return RemoteFile(
            name=entry.path,
            size=entry.size,
            sha256=entry.sha256,
            url=entry.url,
            fresh_url=fresh_url,
            in_blocks=in_blocks(self._api, self._workspace_route, entry.blocks),
        )


def without_link(entry: LinkedEntry) -> Entry:
    return Entry.model_construct(**{name: getattr(entry, name) for name in Entry.model_fields})


def _destinations(targets: Mapping[str, Where], overwrite: bool) -> dict[str, Destination]:
    chosen = {path: _destination(path, to, overwrite) for path, to in targets.items()}
    takers: dict[Path, str] = {}
    real = cache(lambda folder: Path(os.path.realpath(folder)))
    for path, each in chosen.items():
        if (other := takers.setdefault(real(each.path.parent) / each.path.name, path)) != path:
            raise InvalidRequest(f"'{other}' and '{path}' would both be saved as {each.path}.")
    if both := takers.keys() & {
        each for parent in {to.parent for to in takers} for each in (parent, *parent.parents)
    }:
        raise InvalidRequest(f"{min(both)} would be both a file and a folder.")
    return chosen


def _destination(path: StoredPath, to: Where, overwrite: bool) -> Destination:
    return Destination.choose(to, offered_name=path_of(path).rpartition("/")[2], overwrite=overwrite)
