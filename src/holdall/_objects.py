"""Reading byte ranges of a session's objects in the bucket, through links that are signed in batches."""

from collections.abc import Iterable, Mapping

from holdall._errors import HoldallError, NotFound, Unavailable
from holdall._http import Api, refusal_in
from holdall._retries import Backoff
from holdall_service.protocol.limits import LINKS_PER_REQUEST
from holdall_service.protocol.runs import runs
from holdall_service.protocol.workspaces import Links, WantedLinks


class Objects:
    """`route` is the workspace's. `links` are any that a response has already given."""

    def __init__(self, api: Api, route: str, links: Mapping[str, str] | None = None) -> None:
        self.api = api
        self.route = route
        self.links = dict(links or {})

    async def sign(self, names: Iterable[str]) -> None:
        """Gets a link for each that has none."""
        for some in runs(set(names) - self.links.keys(), lambda _: 1, LINKS_PER_REQUEST):
            await self._sign(some)

    async def fresh_link(self, name: str) -> str:
        await self._sign([name])
        return self.links[name]

    async def read(self, name: str, start: int, stop: int) -> memoryview:
        """Call `sign` first. A link that has expired is signed again."""
        backoff = Backoff(self.api.retries)
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={start}-{stop - 1}"}
        while True:
            try:
                async with self.api.link("GET", self.links[name], headers=headers) as response:
                    if not response.is_success:
                        raise await refusal_in(response)
                    # `aread` would leave the bytes in the response, until the garbage collector frees that.
                    data = memoryview(b"".join([piece async for piece in response.aiter_raw()]))
                    return data if "Content-Range" in response.headers else data[start:]
            except NotFound:
                raise
            except HoldallError as error:
                await backoff.pause_or_raise(error)
                if not isinstance(error, Unavailable):
                    await self.fresh_link(name)

    async def _sign(self, names: list[str]) -> None:
        response = await self.api.post(f"{self.route}/links", Links, WantedLinks(objects=names))
        self.links |= response.links
