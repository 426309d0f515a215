"""Programs that stand in for AWS, each on a loopback port of its own."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

from holdall_infra.local import Endpoint


def require_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, *, environment, ready_url):
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            deadline = time.monotonic() + 60
            while not _answers(ready_url):
                assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
                assert time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


@contextmanager
def minio(program, data_dir):
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "MINIO_ROOT_USER": "testing",
        "MINIO_ROOT_PASSWORD": "testingsecret",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [program, "server", str(data_dir), "--address", address]
    # Spares it an MD5 of every byte, which on AWS costs the caller nothing.
    command.append("--no-compat")
    with serving(command, environment=environment, ready_url=f"http://{address}/minio/health/cluster"):
        yield Endpoint(f"http://{address}", "testing", "testingsecret")


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
