"""The blocking client. Each method is the asyncio client's, with its signature and docstring."""

import functools
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

from holdall._client import AsyncHoldall
from holdall._credentials import TokenSource
from holdall._loop_thread import LoopThread
from holdall._retries import Retries
from holdall._session import AsyncSession

Inner = TypeVar("Inner")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class _Facade(Generic[Inner]):
    _inner: Inner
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


class Session(_Facade[AsyncSession]):
    """Get one from `Holdall.create_session` or `Holdall.session`."""

    def __init__(self, client: "Holdall", inner: AsyncSession) -> None:
        self.id = inner.id
        self.client = client
        self._inner = inner
        self._loop = client._loop

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    info = _blocking(AsyncSession.info)
    close = _blocking(AsyncSession.close)
    delete = _blocking(AsyncSession.delete)
    upload = _blocking(AsyncSession.upload)
    upload_many = _blocking(AsyncSession.upload_many)
    copy_from = _blocking(AsyncSession.copy_from)
    listing = _blocking(AsyncSession.listing)
    meta = _blocking(AsyncSession.meta)
    versions = _blocking(AsyncSession.versions)
    purge = _blocking(AsyncSession.purge)
    read = _blocking(AsyncSession.read)
    download = _blocking(AsyncSession.download)
    events = _iterating(AsyncSession.events)
    log = _iterating(AsyncSession.log)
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
        self, session_id: str | None = None, *, limits: Mapping[str, int] | None = None
    ) -> Session:
        """A new session, with a random id by default. `limits` may lower those of `config()`."""
        return Session(self, self._loop.run(lambda: self._inner.create_session(session_id, limits=limits)))

    sessions = _iterating(AsyncHoldall.sessions)
    create_token = _blocking(AsyncHoldall.create_token)
    config = _blocking(AsyncHoldall.config)
