"""What only the stack's owner sees: stored data, AWS calls, and the sweeper at a later hour."""

import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

from holdall_service.handlers import runtime
from holdall_service.operations.sweep import sweep
from holdall_service.stored import keys
from holdall_service.stored.chunks import Chunk
from holdall_service.stored.head import Head

HOUR = 3600


def sid_of(session):
    return runtime.service().tables.get(Head, keys.head(session.tenant.name, session.id)).sid


def objects(session, area="objects"):
    service = runtime.service()
    pages = service.bucket.client.get_paginator("list_objects_v2").paginate(
        Bucket=service.bucket.name, Prefix=f"{area}/{sid_of(session)}/"
    )
    return [each["Key"] for page in pages for each in page.get("Contents", [])]


def unfinished_multiparts(session):
    service, sid = runtime.service(), sid_of(session)
    listed = service.bucket.client.list_multipart_uploads(Bucket=service.bucket.name).get("Uploads", [])
    return [each["Key"] for each in listed if sid in each["Key"]]


def items(session):
    """Every item in either table that mentions the session, as text, with the log decompressed."""
    service, sid = runtime.service(), sid_of(session)
    found = []
    for table in (service.settings.catalog_table, service.settings.events_table):
        for page in service.tables.client.get_paginator("scan").paginate(TableName=table):
            for item in page["Items"]:
                if sid in (text := str(item)) or session.id in text:
                    is_chunk = item["pk"]["S"] == keys.log(sid).pk
                    found.append(text + (str(Chunk.from_body(item["body"]["B"]).entries) if is_chunk else ""))
    return found


def sweep_in(stack, seconds):
    """Runs the sweeper as if that much time had passed."""
    sweep(replace(runtime.service(), now=lambda: time.time() + seconds), seconds=60)
    stack.wait_idle()


@contextmanager
def on_aws_calls(handler, *, when="before-call"):
    """Calls the handler for each DynamoDB and S3 call that the service makes."""
    service = runtime.service()
    emitters = [client.meta.events for client in (service.tables.client, service.bucket.client)]
    for emitter in emitters:
        emitter.register(f"{when}.*.*", handler)
    try:
        yield
    finally:
        for emitter in emitters:
            emitter.unregister(f"{when}.*.*", handler)


@contextmanager
def quiet(stack):
    """No background function runs meanwhile."""
    stack.wait_idle()
    with stack.paused("stream"), stack.paused("queues"), stack.paused("schedule"):
        stack.wait_idle()
        yield


@contextmanager
def counted_calls(stack):
    calls, lock = Counter(), threading.Lock()

    def count(model, **_):
        with lock:
            calls[model.name] += 1

    with quiet(stack), on_aws_calls(count):
        yield calls
