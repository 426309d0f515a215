"""Every test goes through one local stack, as a tenant of its own.

HOLDALL_TEST_S3=minio puts MinIO in moto's place, since MinIO really checks signatures and lengths.
"""

import gc
import os
import signal
import socket
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from holdall_infra.local import LocalStack
from tests.support.standins import minio, require_program
from tests.support.tenants import APP_ORIGIN, Tenant

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Nothing that a test starts may find real credentials or a real endpoint.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "HOLDALL_URL", "HOLDALL_TOKEN"):
    os.environ.pop(name, None)

# A shell's background job ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ON_MINIO = os.environ.get("HOLDALL_TEST_S3") == "minio"
# These pauses save money on AWS and change no result. A test of one puts its default back.
SHORT_PAUSES = {"index_delay_seconds": 0, "poll_pause_seconds": 0.05}


def pytest_collection_modifyitems(items):
    if ON_MINIO:
        items[:] = [item for item in items if not item.get_closest_marker("moto_only")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HOLDALL_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def app_listener():
    """The port of the browser tests' app. The stack must know its origin from the start."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(scope="session")
def stack(tmp_path_factory, app_listener):
    origins = f"{APP_ORIGIN},http://localhost:{app_listener.getsockname()[1]}"
    with ExitStack() as running:
        s3 = None
        if ON_MINIO:
            s3 = running.enter_context(minio(require_program("minio"), tmp_path_factory.mktemp("minio")))
        stack = running.enter_context(
            LocalStack(tmp_path_factory.mktemp("stack"), s3=s3, parameters={"AllowedOrigins": origins})
        )
        running.enter_context(stack.adjusted(**SHORT_PAUSES))
        # Otherwise each full garbage collection walks every loaded module and AWS model again.
        gc.freeze()
        yield stack
    # Background work hides a missing IAM permission by retrying or logging, so no test would fail on it.
    assert stack.roles.denied == set()


@pytest.fixture
def adjust(stack):
    """Sets the service's clock (`now`) or tunables until the test ends."""
    with ExitStack() as adjustments:
        yield lambda **values: adjustments.enter_context(stack.adjusted(**values))


@pytest.fixture
def tenant(stack):
    with Tenant(stack) as tenant:
        yield tenant


@pytest.fixture
def stranger(stack):
    with Tenant(stack) as tenant:
        yield tenant
