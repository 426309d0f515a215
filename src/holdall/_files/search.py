"""Searching a session's text files, without downloading them."""

from holdall._arguments import At, StoredPath, path_of, point_or_now
from holdall._http import Api, checked
from holdall_service.protocol.search import Match, MatchPage, Search

_PAGE = 10_000


class AsyncSearch:
    """A base of `AsyncFiles`."""

    _api: Api
    _route: str

    async def search(
        self,
        text: str,
        folder: StoredPath = "",
        glob: str | None = None,
        *,
        at: At | None = None,
        ignore_case: bool = False,
        limit: int | None = None,
    ) -> list[Match]:
        """The lines that hold the literal text, all as of one moment. By default, every one of them."""
        fields = {"folder": path_of(folder), "glob": glob, "at": point_or_now(at), "ignore_case": ignore_case}
        wanted = checked(Search, text=text, limit=_PAGE if limit is None else min(_PAGE, limit), **fields)
        matches: list[Match] = []
        while True:
            page = await self._api.get(f"{self._route}/search", MatchPage, wanted.model_dump())
            matches += page.matches
            if not page.next_page or (limit and len(matches) >= limit):
                return matches[:limit]
            wanted.page = page.next_page
