"""What each kind of job does."""

from holdall_service.operations import archives, closing, erasure, indexing, ingest, jobs, scrubbing
from holdall_service.operations.service import Service
from holdall_service.stored.keys import Key
from holdall_service.stored.work import JobKind

TASKS: dict[JobKind, jobs.Task] = {
    "verify": ingest.VERIFY,
    "archive": archives.BUILD,
    "close": closing.FINISH_CLOSING,
    "scrub": scrubbing.SCRUB,
    "index": indexing.FOLLOW,
    "erase": erasure.ERASE,
}


def run_job(service: Service, key: Key) -> None:
    jobs.run(service, key, lambda job: TASKS[job.kind])
