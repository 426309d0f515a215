"""A session's files by path, with no local folder."""

from holdall._files.search import AsyncSearch
from holdall._files.text import AsyncText
from holdall._http import Api
from holdall._uploads.uploader import Uploader


class AsyncFiles(AsyncSearch, AsyncText):
    """Get one from `AsyncSession.files`. `at` is a point in the session's history, and defaults to now.

    Links are treated as on a disk: reads and writes go through them, and the rest act on the link itself.
    """

    def __init__(self, api: Api, route: str, uploader: Uploader) -> None:
        self._api = api
        self._route = route
        self._workspace_route = f"{route}/workspace"
        self._uploader = uploader
