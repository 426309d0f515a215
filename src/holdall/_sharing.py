"""Sharing a folder as a site."""

from holdall._arguments import At, StoredPath, path_of, point_or_now
from holdall._http import Api, checked
from holdall_service.protocol.sites import NewShare, Share


class AsyncSharing:
    """A base of `AsyncSession`."""

    _api: Api
    _route: str

    async def share(self, folder: StoredPath, at: At | None = None, ttl_seconds: int | None = None) -> Share:
        """A link under which the folder is served as a sandboxed site, to anyone who has the link.

        Without `at` it follows the folder's changes. It lasts an hour by default, and no longer than a token
        that lacks `admin`: see `expires_at`.
        """
        wanted = checked(NewShare, folder=path_of(folder), at=point_or_now(at), ttl_seconds=ttl_seconds)
        return await self._api.post(f"{self._route}/shares", Share, wanted)
