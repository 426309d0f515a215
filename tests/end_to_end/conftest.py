"""The same tests for local mode, MiniStack and a real deployment.

HOLDALL_TEST_URL and HOLDALL_TEST_TOKEN (admin, for a whole tenant) choose a deployment, and
HOLDALL_TEST_ORIGIN is an origin that it allows. The tests touch only sessions that they make.
"""

import os
from contextlib import suppress

import httpx
import pytest

from holdall import Holdall, NotFound
from tests.support.tenants import APP_ORIGIN


@pytest.fixture
def target(request):
    if url := os.environ.get("HOLDALL_TEST_URL"):
        return url.rstrip("/"), os.environ["HOLDALL_TEST_TOKEN"]
    tenant = request.getfixturevalue("tenant")
    return tenant.stack.url, tenant.token()


@pytest.fixture
def origin():
    return os.environ.get("HOLDALL_TEST_ORIGIN") if os.environ.get("HOLDALL_TEST_URL") else APP_ORIGIN


@pytest.fixture
def client(target, tmp_path):
    with Holdall(*target, cache_dir=tmp_path / "cache") as client:
        yield client


@pytest.fixture
def new_session(client):
    made = []

    def make(**options):
        made.append(client.create_session(**options))
        return made[-1]

    yield make
    for session in made:
        with suppress(NotFound):
            session.delete()


@pytest.fixture
def session(new_session):
    return new_session()


@pytest.fixture
def http(target):
    """The API without the client's retries."""
    url, token = target
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, headers=headers, follow_redirects=True, timeout=70) as http:
        yield http


@pytest.fixture
def anyone(target):
    """No token."""
    api = httpx.URL(target[0])

    def as_the_api_is_reached(request):
        # MiniStack sends no X-Forwarded-Proto, so there the service's links to itself say https.
        if os.environ.get("HOLDALL_TEST_MINISTACK") and request.url.netloc == api.netloc:
            request.url = request.url.copy_with(scheme=api.scheme)

    with httpx.Client(timeout=70, event_hooks={"request": [as_the_api_is_reached]}) as http:
        yield http
