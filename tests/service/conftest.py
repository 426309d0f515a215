import pytest


@pytest.fixture
def session(tenant):
    return tenant.session()
