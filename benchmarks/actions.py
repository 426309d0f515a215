"""The calls to Holdall that are timed.

Each runs in a new process, which imports this module. Import only the client here: anything more would
count towards the client's peak memory.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from holdall import Archive, Attachment, Session
from holdall_service.protocol.projections import NewProjection, Projection


def push(session: Session, folder: Path) -> None:
    session.workspace(folder).push("benchmark")


def pull(session: Session, folder: Path) -> None:
    session.workspace(folder).pull()


def undo(session: Session, point: int, folder: Path) -> None:
    session.restore(point)
    session.workspace(folder).pull()


def fork(session: Session) -> str:
    return session.fork().id


def write_many(session: Session, folder: Path, paths: list[str]) -> None:
    session.files.write_many({path: folder / path for path in paths})


def download_many(session: Session, folder: Path, paths: list[str]) -> None:
    session.files.download_many({path: folder / path for path in paths})


def upload_many(session: Session, paths: list[Path]) -> list[Attachment]:
    return session.upload_many(paths)


def upload_each(session: Session, paths: list[Path]) -> list[Attachment]:
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(session.upload, paths))


def archive(session: Session) -> Archive:
    return session.archive()


def prompt(session: Session, folder: Path) -> list[dict[str, Any]]:
    return session.prompt(folder, format="anthropic", vision=True)


def prompt_over_http(session: Session, folder: Path) -> list[dict[str, Any]]:
    """The same prompt as a plain HTTP client gets it, with the images inside the response."""
    wanted = NewProjection(format="anthropic", vision=True, root=str(folder))
    route = f"/api/sessions/{session.id}/projection"
    return session._loop.run(lambda: session._inner._api.post(route, Projection, wanted)).messages


def long_poll(session: Session, seconds: int) -> None:
    api, route = session._inner._api, f"/api/sessions/{session.id}/events"
    session._loop.run(lambda: api._call("GET", route, query={"wait_seconds": seconds}))


def converse(session: Session, uploads: list[Path], turns: list[list[Path]], folder: Path) -> int:
    """A whole session, in which each turn writes copies of its files. Returns the archive's size."""
    attached, workspace = [session.upload(each) for each in uploads], session.workspace(folder)
    for turn, sources in enumerate(turns):
        session.prompt(folder, messages=[session.send("Go on", attachments=[] if turn else attached)])
        with workspace.step("agent"):
            for number, source in enumerate(sources):
                (folder / f"{turn}-{number}.py").write_bytes(source.read_bytes())
        session.read(list(session.listing().attachments)[-1])
    session.close()
    return session.download_archive(folder.parent / "all.zip").stat().st_size
