"""The blocking client. Each method is the asyncio client's, with its signature and docstring."""

import functools
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping
from contextlib import closing
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from holdall._arguments import At
from holdall._client import AsyncHoldall
from holdall._credentials import TokenSource
from holdall._files import AsyncFiles
from holdall._loop_thread import LoopThread
from holdall._retries import Retries
from holdall._session import AsyncSession
from holdall._tasks import read_ahead
from holdall._workspace.reports import Pushed, Skipped
from holdall._workspace.step import AsyncStep
from holdall._workspace.workspace import NODE_TYPES, AsyncWorkspace

Inner = TypeVar("Inner")
Wrapped_co = TypeVar("Wrapped_co", covariant=True)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_MOST_AHEAD = 1000


class _Facade(Generic[Wrapped_co]):
    _inner: Wrapped_co
    _loop: LoopThread


def _blocking(
    method: Callable[Concatenate[Inner, Arguments], Awaitable[Result]],
) -> Callable[Concatenate[_Facade[Inner], Arguments], Result]:
    @functools.wraps(method)
    def call(self: _Facade[Inner], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._loop.run(lambda: method(self._inner, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Inner, Arguments], AsyncGenerator[Result, None]],
) -> Callable[Concatenate[_Facade[Inner], Arguments], Generator[Result, None, None]]:
    @functools.wraps(method)
    def call(
        self: _Facade[Inner], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Generator[Result, None, None]:
        yield from self._loop.iterate(method(self._inner, *args, **kwargs))

    return call


def _reading_ahead(
    method: Callable[Concatenate[Inner, Arguments], AsyncGenerator[Result, None]],
) -> Callable[Concatenate[_Facade[Inner], Arguments], Generator[Result, None, None]]:
    """Fetches ahead in batches, since a thread switch per item is slow. Only for reads with no effects."""

    @functools.wraps(method)
    def call(
        self: _Facade[Inner], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Generator[Result, None, None]:
        runs = read_ahead(method(self._inner, *args, **kwargs), most=_MOST_AHEAD)
        with closing(self._loop.iterate(runs)) as fetched:
            for run in fetched:
                yield from run

    return call


class Step(_Facade[AsyncStep]):
    """Get one from `Workspace.step`."""

    def __init__(self, workspace: "Workspace", inner: AsyncStep) -> None:
        self.workspace = workspace
        self._inner = inner
        self._loop = workspace._loop

    def __enter__(self) -> Self:
        self._loop.run(self._inner.__aenter__)
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        self._loop.run(lambda: self._inner.__aexit__(kind, failure, traceback))

    @property
    def pushed(self) -> Pushed | None:
        """What the step published, once it has."""
        return self._inner.pushed

    @property
    def unpublished(self) -> list[Skipped]:
        """What the step left out, whether it succeeded or failed."""
        return self._inner.unpublished

    fail = _blocking(AsyncStep.fail)
    publish = _blocking(AsyncStep.publish)


class Workspace(_Facade[AsyncWorkspace]):
    """Get one from `Session.workspace`."""

    def __init__(self, session: "Session", inner: AsyncWorkspace) -> None:
        self.folder = inner.folder
        self.session = session
        self._inner = inner
        self._loop = session._loop

    def step(self, node_id: str, *, publish_on_failure: bool = False) -> Step:
        """A context manager that publishes, under `node_id`, what changed in the folder inside it."""
        return Step(self, self._inner.step(node_id, publish_on_failure=publish_on_failure))

    push = _blocking(AsyncWorkspace.push)
    pull = _blocking(AsyncWorkspace.pull)
    watch = _iterating(AsyncWorkspace.watch)
    before_node = _blocking(AsyncWorkspace.before_node)
    after_node = _blocking(AsyncWorkspace.after_node)
    register = _blocking(AsyncWorkspace.register)


class Files(_Facade[AsyncFiles]):
    """Get one from `Session.files`."""

    def __init__(self, client: "Holdall", inner: AsyncFiles) -> None:
        # A client that nothing refers to closes itself.
        self._client = client
        self._inner = inner
        self._loop = client._loop

    list = _blocking(AsyncFiles.list)
    stat = _blocking(AsyncFiles.stat)
    list_page = _blocking(AsyncFiles.list_page)
    read = _blocking(AsyncFiles.read)
    load = _blocking(AsyncFiles.load)
    read_many = _blocking(AsyncFiles.read_many)
    view = _blocking(AsyncFiles.view)
    search = _blocking(AsyncFiles.search)
    download = _blocking(AsyncFiles.download)
    download_many = _blocking(AsyncFiles.download_many)
    write = _blocking(AsyncFiles.write)
    write_many = _blocking(AsyncFiles.write_many)
    edit = _blocking(AsyncFiles.edit)
    mkdir = _blocking(AsyncFiles.mkdir)
    move = _blocking(AsyncFiles.move)
    copy = _blocking(AsyncFiles.copy)
    delete = _blocking(AsyncFiles.delete)


class _History(_Facade[AsyncSession]):
    checkpoint = _blocking(AsyncSession.checkpoint)
    checkpoints = _blocking(AsyncSession.checkpoints)
    delete_checkpoint = _blocking(AsyncSession.delete_checkpoint)
    history = _blocking(AsyncSession.history)
    diff = _blocking(AsyncSession.diff)
    restore = _blocking(AsyncSession.restore)
    forks = _blocking(AsyncSession.forks)
    prune = _blocking(AsyncSession.prune)


class Session(_History):
    """Get one from `Holdall.create_session` or `Holdall.session`."""

    def __init__(self, client: "Holdall", inner: AsyncSession) -> None:
        self.id = inner.id
        self.client = client
        self.files = Files(client, inner.files)
        self._inner = inner
        self._loop = client._loop

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    def workspace(
        self,
        folder: str | os.PathLike[str],
        *,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        gitignore: bool = False,
        node_types: Iterable[str] = NODE_TYPES,
    ) -> Workspace:
        """Ties a folder to the session. Its arguments are those of `AsyncSession.workspace`."""
        return Workspace(
            self,
            self._inner.workspace(
                folder, include=include, exclude=exclude, gitignore=gitignore, node_types=node_types
            ),
        )

    def fork(self, at: At | None = None, session_id: str | None = None, history: bool = False) -> "Session":
        """An independent session, as this one was at a point. See `AsyncSession.fork`."""
        return Session(self.client, self._loop.run(lambda: self._inner.fork(at, session_id, history)))

    register = _blocking(AsyncSession.register)
    share = _blocking(AsyncSession.share)
    info = _blocking(AsyncSession.info)
    update = _blocking(AsyncSession.update)
    close = _blocking(AsyncSession.close)
    delete = _blocking(AsyncSession.delete)
    upload = _blocking(AsyncSession.upload)
    upload_many = _blocking(AsyncSession.upload_many)
    pending_uploads = _blocking(AsyncSession.pending_uploads)
    upload_status = _blocking(AsyncSession.upload_status)
    cancel_upload = _blocking(AsyncSession.cancel_upload)
    copy_from = _blocking(AsyncSession.copy_from)
    listing = _blocking(AsyncSession.listing)
    meta = _blocking(AsyncSession.meta)
    thumbnail = _blocking(AsyncSession.thumbnail)
    versions = _blocking(AsyncSession.versions)
    purge = _blocking(AsyncSession.purge)
    read = _blocking(AsyncSession.read)
    download = _blocking(AsyncSession.download)
    events = _reading_ahead(AsyncSession.events)
    log = _reading_ahead(AsyncSession.log)
    erasure = _blocking(AsyncSession.erasure)
    send = _blocking(AsyncSession.send)
    message = _blocking(AsyncSession.message)
    erase_message = _blocking(AsyncSession.erase_message)
    messages = _iterating(AsyncSession.messages)
    prompt = _blocking(AsyncSession.prompt)
    archive = _blocking(AsyncSession.archive)
    download_archive = _blocking(AsyncSession.download_archive)


class Holdall(_Facade[AsyncHoldall]):
    """A client that any number of threads may share. Its arguments are those of `AsyncHoldall`."""

    def __init__(
        self,
        url: str | None = None,
        token: TokenSource | None = None,
        *,
        retries: Retries | None = None,
        parallel: int = 8,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._inner = AsyncHoldall(url, token, retries=retries, parallel=parallel, cache_dir=cache_dir)
        self._loop = LoopThread(last_step=self._inner.aclose)
        self.url = self._inner.url
        # A client that is dropped unclosed must not leave its thread behind.
        weakref.finalize(self, self._loop.stop).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the client's connections. Its sessions stay as they are."""
        self._loop.stop()
        self._loop.join()

    def session(self, session_id: str) -> Session:
        """An existing session. Makes no request."""
        return Session(self, self._inner.session(session_id))

    def create_session(
        self,
        session_id: str | None = None,
        *,
        title: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        limits: Mapping[str, int] | None = None,
        idle_seconds: int | None = None,
        clean_on_close: bool | None = None,
        retention_days: float | None = None,
    ) -> Session:
        """A new session. Its arguments are those of `AsyncHoldall.create_session`."""
        return Session(
            self,
            self._loop.run(
                lambda: self._inner.create_session(
                    session_id,
                    title=title,
                    metadata=metadata,
                    limits=limits,
                    idle_seconds=idle_seconds,
                    clean_on_close=clean_on_close,
                    retention_days=retention_days,
                )
            ),
        )

    sessions = _iterating(AsyncHoldall.sessions)
    create_token = _blocking(AsyncHoldall.create_token)
    usage = _blocking(AsyncHoldall.usage)
    tenant = _blocking(AsyncHoldall.tenant)
    update_tenant = _blocking(AsyncHoldall.update_tenant)
    delete_tenant = _blocking(AsyncHoldall.delete_tenant)
    scopes = _blocking(AsyncHoldall.scopes)
    config = _blocking(AsyncHoldall.config)
