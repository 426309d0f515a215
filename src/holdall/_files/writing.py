"""Changing files by path."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from holdall._arguments import StoredPath, path_of, require_mapping
from holdall._errors import Conflict, InvalidRequest
from holdall._files.listing import AsyncListing
from holdall._http import checked
from holdall._uploads.sources import Source
from holdall._uploads.uploader import Uploader
from holdall._workspace.registering import Publisher
from holdall_service.protocol.errors import Code
from holdall_service.protocol.files import Copy, Delete, Edited, Entry, Move
from holdall_service.protocol.workspaces import Changed

OneOrMore = StoredPath | Sequence[StoredPath]


class AsyncWriting(AsyncListing):
    """A base of `AsyncFiles`."""

    _uploader: Uploader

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
        changed = await self._publisher(node_id).one(source, declared)
        return _entries(changed)[0]

    async def write_many(self, sources: Mapping[str, Source], *, node_id: str | None = None) -> list[Entry]:
        """Like `write` for each path, as one item of the history. Every path and source is checked first.

        One commit takes up to 2,000 files: 5 MB of small ones, and 32 of over 1 MiB.
        """
        require_mapping(sources)
        named: list[tuple[Source, dict[str, Any]]] = [
            (source, {"path": path_of(path), "executable": None}) for path, source in sources.items()
        ]
        stored: dict[str, Entry] = {}
        for paths, changed in await self._publisher(node_id).many(named):
            stored.update(zip(paths, _entries(changed), strict=True))
        return [stored[declared["path"]] for _, declared in named]

    async def mkdir(self, path: StoredPath, *, node_id: str | None = None) -> Entry:
        """Makes a folder, and those above it. One that exists is left as it is."""
        if folder := path_of(path):
            change = {"path": folder, "folder": True, "if_version": 0}
            try:
                return _entries(await self._publisher(node_id).post([change]))[0]
            except Conflict as error:
                if error.code != Code.VERSION_CONFLICT:
                    raise
        if (entry := await self.stat(folder, follow=True)).type != "folder":
            detail = f"Cannot make the folder '{folder}': a {entry.type} is there."
            raise Conflict(detail, code=Code.PATH_CONFLICT.value)
        return entry

    async def move(
        self,
        old: OneOrMore,
        new: OneOrMore,
        *,
        overwrite: bool = True,
        if_version: int | None = None,
        node_id: str | None = None,
    ) -> Edited:
        """Like `copy`, and `old` is deleted."""
        fields = {"overwrite": overwrite, "if_version": if_version, "node_id": node_id}
        wanted = checked(Move, **_paired(old, new), **fields)
        return await self._api.post(f"{self._workspace_route}/move", Edited, wanted)

    async def copy(
        self,
        old: OneOrMore,
        new: OneOrMore,
        *,
        overwrite: bool = True,
        follow: bool = False,
        if_version: int | None = None,
        node_id: str | None = None,
    ) -> Edited:
        """Copies a file, a link or a whole folder, and sends no bytes. `if_version` is that of `old`.

        `new` is the copy's own path, not a folder to put it in. A folder is merged into one that is there.
        Two lists make one edit of many pairs. `follow` goes through a link at either end.
        """
        fields = {"overwrite": overwrite, "follow": follow, "if_version": if_version, "node_id": node_id}
        wanted = checked(Copy, **_paired(old, new), **fields)
        return await self._api.post(f"{self._workspace_route}/copy", Edited, wanted)

    async def delete(
        self,
        path: OneOrMore,
        *,
        recursive: bool = True,
        if_version: int | None = None,
        node_id: str | None = None,
    ) -> Edited:
        """Deletes a file, a link, a whole folder, or a list of those. `restore` can undo this."""
        wanted = checked(
            Delete, path=_paths_of(path), recursive=recursive, if_version=if_version, node_id=node_id
        )
        return await self._api.post(f"{self._workspace_route}/delete", Edited, wanted)

    def _publisher(self, node_id: str | None) -> Publisher:
        return Publisher(self._api, self._workspace_route, self._uploader, node_id=node_id, by_path=True)


def _paths_of(given: OneOrMore) -> str | list[str]:
    return path_of(given) if isinstance(given, str | os.PathLike) else list(map(path_of, given))


def _paired(old: OneOrMore, new: OneOrMore) -> dict[str, Any]:
    if any(isinstance(each, set | frozenset) for each in (old, new)):
        raise InvalidRequest("Old and new paths are paired in order, and a set has none. Give lists.")
    return {"source": _paths_of(old), "path": _paths_of(new)}


def _entries(changed: Changed) -> list[Entry]:
    entries = [each for each in changed.entries or [] if each]
    assert len(entries) == len(changed.changes), "a write leaves an entry"
    return entries
