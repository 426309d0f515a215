"""What is at a path, or in a folder."""

from holdall._arguments import At, StoredPath, path_of, point_or_now
from holdall._http import Api, Query
from holdall_service.protocol.files import Entry, EntryPage

_LARGEST_PAGE = 10_000


class AsyncListing:
    """A base of `AsyncFiles`."""

    _api: Api
    _route: str
    _workspace_route: str

    async def list(
        self, folder: StoredPath = "", recursive: bool = False, at: At | None = None, *, deleted: bool = False
    ) -> list[Entry]:
        """The files, links and folders in a folder, sorted by path, all as of one moment.

        `deleted` gives the last entries of its deleted paths instead, less those purged or pruned.
        """
        entries, page = [], None
        while True:
            found = await self.list_page(folder, recursive, at, deleted=deleted, page=page)
            entries += found.entries
            if not (page := found.next_page):
                return sorted(entries, key=lambda entry: entry.path)

    async def list_page(
        self,
        folder: StoredPath = "",
        recursive: bool = False,
        at: At | None = None,
        *,
        deleted: bool = False,
        limit: int = _LARGEST_PAGE,
        page: str | None = None,
    ) -> EntryPage:
        """A part of `list`, with a folder's own entries first. Pass its `next_page` as `page` for more."""
        query: Query = {
            "folder": path_of(folder),
            "recursive": recursive,
            "deleted": deleted,
            "at": point_or_now(at),
            "limit": limit,
            "page": page,
        }
        return await self._api.get(f"{self._route}/files", EntryPage, query)

    async def stat(
        self, path: StoredPath, at: At | None = None, *, follow: bool = False, deleted: bool = False
    ) -> Entry:
        """What is at a path. `follow` gives a link's target, and `deleted` a deleted path's last entry."""
        query = about(path, at, follow=follow, deleted=deleted)
        return await self._api.get(f"{self._route}/file", Entry, query)


def about(path: StoredPath, at: At | None, **options: bool) -> Query:
    # The path goes in the query: API Gateway decodes a URL's own path, and cuts it at a `?`.
    return {"path": path_of(path), "at": point_or_now(at), "mode": "meta", **options}
