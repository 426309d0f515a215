import os
import random
import threading
from contextlib import ExitStack

import pytest

from holdall import Holdall
from tests.client.killing import Killable
from tests.client.relay import QUICK, Relay


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test sees the developer's service, cache or files."""
    for name in ("HOLDALL_URL", "HOLDALL_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOLDALL_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def relay():
    with Relay() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.ended.set()
        server.shutdown()
        thread.join()


@pytest.fixture
def through_relay(stack, tenant, relay):
    """Builds a client of either kind whose requests, to the API and the bucket, all pass the relay."""

    def build(kind, token=None, **options):
        # A client reads this when it is built. Left set, it would reroute every other client too.
        with pytest.MonkeyPatch.context() as environment:
            for name, value in relay.environment.items():
                environment.setenv(name, value)
            return kind(stack.url, token or tenant.token(), **{"retries": QUICK, **options})

    return build


@pytest.fixture
def connect(through_relay):
    with ExitStack() as clients:
        yield lambda token=None, **options: clients.enter_context(through_relay(Holdall, token, **options))


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def session(client, relay):
    session = client.create_session()
    relay.heal()
    return session


@pytest.fixture
def here(session):
    return session.workspace("a")


@pytest.fixture
def there(session):
    return session.workspace("b")


@pytest.fixture(scope="session")
def killable():
    with Killable() as runner:
        yield runner


@pytest.fixture
def environment(stack, tenant, monkeypatch):
    """Points commands at the service, and gives what a child process needs for the same."""
    monkeypatch.setenv("HOLDALL_URL", stack.url)
    monkeypatch.setenv("HOLDALL_TOKEN", tenant.token())
    return dict(os.environ)


@pytest.fixture
def three_parts(tmp_path):
    path = tmp_path / "three_parts.bin"
    path.write_bytes(random.Random(3).randbytes(17 * 2**20))
    return path
