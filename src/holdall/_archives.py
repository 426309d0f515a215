"""Waiting for a session's zip."""

from holdall._downloads import Stored
from holdall._http import Api, failure
from holdall._retries import PollingPace
from holdall_service.protocol.archives import Archive


async def finished(api: Api, route: str, archive: Archive) -> Archive:
    pace = PollingPace()
    while archive.state == "building":
        await pace.pause()
        archive = await api.get(f"{route}/{archive.archive_id}", Archive)
    if archive.state == "failed":
        raise failure(archive.error, subject="The archive failed")
    return archive


def as_stored(api: Api, route: str, archive: Archive, *, name: str) -> Stored:
    async def fresh_url() -> str:
        again = await api.get(f"{route}/{archive.archive_id}", Archive)
        return (await finished(api, route, again)).url or ""

    assert archive.url, "a ready archive has a link"
    assert archive.size, "a ready archive has a size"
    return Stored(name=name, size=archive.size, sha256=None, url=archive.url, fresh_url=fresh_url)
