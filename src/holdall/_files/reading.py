"""A session's files by path, with no local folder."""

import base64
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from holdall._arguments import At, StoredPath, path_of, point_or_now
from holdall._blocks import in_blocks
from holdall._destinations import Destination, Where
from holdall._downloads import RemoteFile, fetched, saved
from holdall._errors import Conflict
from holdall._http import Api, Query, checked
from holdall._progress import OnProgress
from holdall._search import AsyncSearch
from holdall._uploads.sources import Source
from holdall._uploads.uploader import Uploader
from holdall._workspace import registering, sending
from holdall_service.protocol.attachments import Meta
from holdall_service.protocol.errors import Code
from holdall_service.protocol.files import Copy, Delete, Edited, Entry, EntryPage, LinkedEntry, Move
from holdall_service.protocol.workspaces import Changed

_PAGE = 10_000


class AsyncFiles(AsyncSearch):
    """Get one from `AsyncSession.files`. `at` is a point in the session's history, and defaults to now."""

    def __init__(self, api: Api, route: str, uploader: Uploader) -> None:
        self._api = api
        self._route = route
        self._workspace_route = f"{route}/workspace"
        self._uploader = uploader

    async def list(
        self, folder: StoredPath = "", recursive: bool = False, at: At | None = None, *, deleted: bool = False
    ) -> list[Entry]:
        """The files, links and folders in a folder, sorted by path, all as of one moment.

        `deleted` gives the last entries of its deleted paths instead, less those purged or pruned.
        """
        query: Query = {
            "folder": path_of(folder),
            "recursive": recursive,
            "deleted": deleted,
            "at": point_or_now(at),
            "limit": _PAGE,
        }
        entries, next_page = [], None
        while True:
            page = await self._api.get(f"{self._route}/files", EntryPage, {**query, "page": next_page})
            entries += page.entries
            if not (next_page := page.next_page):
                return sorted(entries, key=lambda entry: entry.path)

    async def stat(
        self, path: StoredPath, at: At | None = None, *, follow: bool = False, deleted: bool = False
    ) -> Entry:
        """What is at a path. `follow` gives a link's target, and `deleted` a deleted path's last entry."""
        query = _about(path, at, follow=follow, deleted=deleted)
        return await self._api.get(f"{self._route}/file", Entry, query)

    async def read(
        self, path: StoredPath, at: At | None = None, *, start: int | None = None, stop: int | None = None
    ) -> bytes:
        """A file's bytes, checked against their hash. Links are followed.

        `start` and `stop` mean what they do in a slice. Only that part of a file over 1 MiB is fetched, so
        only its length can be checked.
        """
        entry = await self._file(path, at, inline=True)
        if entry.content is not None:
            whole = base64.b64decode(entry.content)
            if hashlib.sha256(whole).hexdigest() == entry.sha256:
                return whole[start:stop]
        stored, wanted = self._stored(entry), range(entry.size)[start:stop]
        if len(wanted) < entry.size:
            stored = replace(stored, offset=wanted.start, size=len(wanted), sha256=None)
        return await fetched(self._api, stored)

    async def download(
        self,
        path: StoredPath,
        to: Where = None,
        *,
        at: At | None = None,
        overwrite: bool = False,
        progress: OnProgress | None = None,
    ) -> Path:
        """Saves a file as the session's `download` does, and returns the local path. Links are followed."""
        stored = self._stored(await self._file(path, at, inline=False))
        name = path_of(path).rpartition("/")[2]
        destination = Destination.choose(to, offered_name=name, overwrite=overwrite)
        return await saved(self._api, stored, destination, progress, identity=stored.sha256 or "")

    async def write(
        self,
        path: StoredPath,
        source: Source,
        if_version: int | None = None,
        *,
        mime_type: str | None = None,
        metadata: dict[str, Any] | None = None,
        executable: bool | None = None,
        node_id: str | None = None,
    ) -> Entry:
        """Stores bytes, a binary stream or a local file at a path. A str is a local path, never the text.

        With `if_version` it raises `Conflict` unless the path is at that version. 0 means that it is free.
        """
        declared = {
            "path": path_of(path),
            "if_version": if_version,
            "mime_type": mime_type,
            "metadata": metadata,
            "executable": executable,
        }
        changed = await registering.register(
            self._api, self._workspace_route, self._uploader, source, declared, node_id=node_id, describe=True
        )
        return _only_entry(changed)

    async def mkdir(self, path: StoredPath, *, node_id: str | None = None) -> Entry:
        """Makes a folder, and those above it. One that exists is left as it is."""
        if folder := path_of(path):
            change = {"path": folder, "folder": True, "if_version": 0}
            try:
                return _only_entry(
                    await sending.post(
                        self._api, self._workspace_route, [change], node_id=node_id, describe=True
                    )
                )
            except Conflict as error:
                if error.code != Code.VERSION_CONFLICT:
                    raise
        if (entry := await self.stat(folder)).type != "folder":
            detail = f"Cannot make the folder '{folder}': a {entry.type} is there."
            raise Conflict(detail, code=Code.PATH_CONFLICT.value)
        return entry

    async def move(
        self,
        old: StoredPath,
        new: StoredPath,
        *,
        overwrite: bool = True,
        if_version: int | None = None,
        node_id: str | None = None,
    ) -> Edited:
        """Like `copy`, and `old` is deleted."""
        fields = {"overwrite": overwrite, "if_version": if_version, "node_id": node_id}
        wanted = checked(Move, source=path_of(old), path=path_of(new), **fields)
        return await self._api.post(f"{self._workspace_route}/move", Edited, wanted)

    async def copy(
        self,
        old: StoredPath,
        new: StoredPath,
        *,
        overwrite: bool = True,
        if_version: int | None = None,
        node_id: str | None = None,
    ) -> Edited:
        """Copies a file, a link or a whole folder, and sends no bytes. `if_version` is that of `old`.

        `new` is the copy's own path, not a folder to put it in. A folder is merged into one that is there.
        """
        fields = {"overwrite": overwrite, "if_version": if_version, "node_id": node_id}
        wanted = checked(Copy, source=path_of(old), path=path_of(new), **fields)
        return await self._api.post(f"{self._workspace_route}/copy", Edited, wanted)

    async def delete(
        self,
        path: StoredPath,
        *,
        recursive: bool = True,
        if_version: int | None = None,
        node_id: str | None = None,
    ) -> Edited:
        """Deletes a file, a link or a whole folder. Its versions stay, so `restore` can undo this."""
        wanted = checked(
            Delete, path=path_of(path), recursive=recursive, if_version=if_version, node_id=node_id
        )
        return await self._api.post(f"{self._workspace_route}/delete", Edited, wanted)

    async def _file(self, path: StoredPath, at: At | None, *, inline: bool) -> LinkedEntry:
        query = _about(path, at, follow=True, inline=inline)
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


def _about(path: StoredPath, at: At | None, **options: bool) -> Query:
    # The path goes in the query: API Gateway decodes a URL's own path, and cuts it at a `?`.
    return {"path": path_of(path), "at": point_or_now(at), "mode": "meta", **options}


def _only_entry(changed: Changed) -> Entry:
    [entry] = changed.entries or []
    assert entry, "a write leaves an entry"
    return entry
