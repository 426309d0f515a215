"""What a benchmark works with: the service and its stand-ins, each reached through the shaped link."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import boto3
import httpx

from benchmarks.harness.client import in_new_process, timed, timed_on_session
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.files import MIB, hashes_in, sha256_of
from benchmarks.harness.programs import ministack
from benchmarks.harness.relay import Relay, running_relay
from benchmarks.harness.runs import Run
from benchmarks.harness.service import ServiceProcess, running_service
from holdall import Attachment, Holdall, HoldallError, Session
from holdall_infra.local import Endpoint
from tests.support.standins import minio

# Peers that store one object for each file use the first bucket, and peers that pack files the second.
PEER_BUCKET, PACKED_BUCKET = "peer", "packed"
_REGION = "us-east-1"
_BUCKET_BYTES = 8 * 2**30


class Rig:
    """The methods that return a `Run` time their work and count its requests. The rest prepare and check."""

    def __init__(
        self,
        scratch: Path,
        *,
        relay: Relay,
        s3: Endpoint,
        dynamodb_url: str,
        service: ServiceProcess,
        client: Holdall,
    ) -> None:
        self.scratch = scratch
        self.client = client
        self._relay = relay
        self._service = service
        self._dynamodb_url = dynamodb_url
        self.token = service.connection()[1]
        self._connection = {"url": client.url, "token": self.token, "cache_dir": scratch}
        self._peer_endpoint = relay.open("peer", "s3", s3.url)
        self._keys = {"aws_access_key_id": s3.access_key, "aws_secret_access_key": s3.secret_key}
        self.s3 = boto3.client("s3", _REGION, endpoint_url=s3.url, **self._keys)
        for bucket in (PEER_BUCKET, PACKED_BUCKET):
            self.s3.create_bucket(Bucket=bucket)

    def new_session(self, **options: Any) -> Session:
        return self.client.create_session(secrets.token_hex(8), **options)

    @contextmanager
    def rate(self, bytes_per_second: float) -> Iterator[None]:
        """Sets every link's speed inside the block. Infinity suits work that is not timed."""
        before = self._relay.set_rate(bytes_per_second)
        try:
            yield
        finally:
            self._relay.set_rate(before)

    def holdall(self, session: Session, action: Callable[..., Any], *arguments: Any) -> Run:
        """Times `action(session, *arguments)` in a new process, from the call to its return.

        The action comes from `benchmarks.actions`. Its arguments and return value must be picklable.
        """
        self._reset_counts()
        try:
            timing = in_new_process(timed_on_session, self._connection, session.id, action, *arguments)
        except HoldallError as error:
            raise BenchmarkError(f"Holdall: {error}") from error
        invocations = self._service.take_invocations()
        return Run(label="Holdall", exchanges=self._exchanges(), invocations=invocations, **timing._asdict())

    def idle_sweep(self) -> Run:
        self._service.sweep()
        self._reset_counts()
        started = time.monotonic()
        self._service.sweep()
        seconds, invocations = time.monotonic() - started, self._service.take_invocations()
        return Run(
            label="one idle sweep",
            started=started,
            seconds=seconds,
            exchanges=self._exchanges(),
            invocations=invocations,
        )

    def settle(self) -> None:
        """Waits for background work."""
        self._reset_counts()

    def function_environment(self) -> dict[str, str]:
        """Points a function straight at the stand-ins, so that the link's delay is not in its time."""
        direct = {"AWS_ENDPOINT_URL": self._dynamodb_url, "AWS_ENDPOINT_URL_S3": self.s3.meta.endpoint_url}
        return self._service.function_environment() | direct

    def lone_worker(self, session: Session) -> Run:
        """Builds the session's archive with no other worker to share the work."""
        environment, event = self._service.function_environment(), self._service.withhold_job(session.id)
        self._reset_counts()
        command = [sys.executable, "-m", "benchmarks.harness.lone_worker", json.dumps(event)]
        printed = subprocess.check_output(command, env=environment | {"HOLDALL_ARCHIVE_WORKERS": "1"})
        return Run(label="Holdall", exchanges=self._exchanges(), **json.loads(printed.splitlines()[-1]))

    def python_peer(self, label: str, action: Callable[..., Any], *arguments: Any) -> Run:
        """Like `holdall`, for `action(options, *arguments)`. The options are `boto3.client("s3", ...)`'s."""
        self._reset_counts()
        options = {"region_name": _REGION, "endpoint_url": self._peer_endpoint, **self._keys}
        timing = in_new_process(timed, action, options, *arguments)
        return Run(label=label, exchanges=self._exchanges(), **timing._asdict())

    def peer(self, program: str, settings: str, *arguments: str | Path) -> Run:
        """Times rclone or s5cmd."""
        command, start_up = (
            [program, *settings.split(), *arguments],
            self.start_up_seconds([program, "version"]),
        )
        return self.time_command(f"{program} {settings}".strip(), command, start_up=start_up)

    def start_up_seconds(self, idle_command: Sequence[str]) -> float:
        return min(self.execute(idle_command) for _ in range(3))

    def time_command(self, label: str, command: Sequence[str | Path], *, start_up: float) -> Run:
        """Subtracts the program's start-up, because Python's start is not in Holdall's time."""
        self._reset_counts()
        started = time.monotonic()
        seconds = self.execute(command) - start_up
        if seconds <= 0:
            raise BenchmarkError(f"{label} took less than its own start-up. Is the machine busy?")
        return Run(label=label, started=started + start_up, seconds=seconds, exchanges=self._exchanges())

    def execute(self, command: Sequence[str | Path], *, shaped: bool = True) -> float:
        """Runs a peer's command, through the shaped link or straight to MinIO, and returns its seconds."""
        endpoint = self._peer_endpoint if shaped else self.s3.meta.endpoint_url
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.scratch),
            "AWS_REGION": _REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            **{name.upper(): value for name, value in self._keys.items()},
            "S3_ENDPOINT_URL": endpoint,
            "RCLONE_S3_ENDPOINT": endpoint,
            "RESTIC_PASSWORD": "benchmark",
            "RCLONE_S3_PROVIDER": "Minio",
            "RCLONE_S3_ENV_AUTH": "true",
            "RCLONE_S3_NO_CHECK_BUCKET": "true",
        }
        started = time.monotonic()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(f"{command} exited with {done.returncode}: {done.stderr[-1000:]}")
        return time.monotonic() - started

    def copy_to_peer_bucket(self, folder: Path) -> None:
        """Prepares a peer's input, without timing it."""
        self.execute(["s5cmd", "cp", f"{folder}/", self.peer_url("s5cmd")], shaped=False)

    def peer_url(self, program: str) -> str:
        """The peers' bucket, in that program's URL syntax."""
        return {"rclone": f":s3:{PEER_BUCKET}/", "s5cmd": f"s3://{PEER_BUCKET}/"}[program]

    def peer_hashes(self) -> dict[str, str]:
        """Downloads the peers' bucket, bypassing the link, and hashes each object."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            self.execute(["s5cmd", "cp", f"s3://{PEER_BUCKET}/*", f"{folder}/"], shaped=False)
            return hashes_in(Path(folder))

    def empty_peer_bucket(self) -> None:
        for keys in list(self._peer_keys()):
            self.s3.delete_objects(Bucket=PEER_BUCKET, Delete={"Objects": [{"Key": key} for key in keys]})

    def stored_hashes(self, session: Session, attachments: list[Attachment]) -> dict[str, str]:
        """Downloads each file and hashes it, rather than trusting the hash that the service recorded."""

        def name_and_hash(attachment: Attachment) -> tuple[str, str]:
            with http.stream("GET", session.meta(attachment.attachment_id).url) as response:
                return attachment.name, sha256_of(response.raise_for_status().iter_bytes(MIB))

        with self.rate(float("inf")), httpx.Client(timeout=60) as http, ThreadPoolExecutor(8) as threads:
            return dict(threads.map(name_and_hash, attachments))

    def stored_bytes(self, takes_bucket: Callable[[str], bool]) -> int:
        buckets = filter(takes_bucket, (each["Name"] for each in self.s3.list_buckets()["Buckets"]))
        pages = (
            page
            for name in buckets
            for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=name)
        )
        return sum(each["Size"] for page in pages for each in page.get("Contents", []))

    def _peer_keys(self) -> Iterator[list[str]]:
        for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=PEER_BUCKET):
            if found := page.get("Contents"):
                yield [each["Key"] for each in found]

    def _reset_counts(self) -> None:
        self._service.take_invocations()
        self._relay.take_exchanges()

    def _exchanges(self) -> list[Any]:
        return self._relay.take_exchanges()


@contextmanager
def running_rig() -> Iterator[Rig]:
    # Keeps real credentials and proxies away from every process that is started below.
    for name in [name for name in os.environ if name.startswith(("AWS_", "HOLDALL_"))]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", no_proxy="*")
    # Commands are timed as users run them, with their bytecode cached.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with ExitStack() as running:
        start = running.enter_context
        scratch = Path(start(tempfile.TemporaryDirectory(prefix="holdall-bench-")))
        # MinIO keeps its data in memory if there is room, so that the local disk's speed is not measured.
        in_memory = "/dev/shm" if shutil.disk_usage("/dev/shm").free > _BUCKET_BYTES else scratch
        s3 = start(minio("minio", Path(start(tempfile.TemporaryDirectory(dir=in_memory)))))
        dynamodb_url = start(ministack(scratch))
        relay = start(running_relay())
        service = start(
            running_service(
                scratch / "service",
                s3=Endpoint(relay.open("service", "s3", s3.url), s3.access_key, s3.secret_key),
                dynamodb=Endpoint(relay.open("service", "dynamodb", dynamodb_url), "test", "test"),
                clients_s3_url=relay.open("client", "s3", s3.url),
            )
        )
        url, token = service.connection()
        client = start(Holdall(relay.open("client", "api", url), token, cache_dir=scratch))
        yield Rig(scratch, relay=relay, s3=s3, dynamodb_url=dynamodb_url, service=service, client=client)
