import os

import pytest

from holdall import Holdall
from tests.deploy.ministack import Owner


@pytest.fixture(scope="session")
def owner():
    return Owner(os.environ["HOLDALL_TEST_MINISTACK"])


@pytest.fixture
def url():
    return os.environ["HOLDALL_TEST_URL"]


@pytest.fixture
def client(url, tmp_path):
    with Holdall(url, os.environ["HOLDALL_TEST_TOKEN"], cache_dir=tmp_path) as client:
        yield client
