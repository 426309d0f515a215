"""The checks can fail: each test breaks the service on purpose, and names the complaint."""

import pytest

from holdall_service.aws.bucket import Bucket
from holdall_service.items import keys
from holdall_service.items.head import Head
from holdall_service.operations.archives import contents
from holdall_service.operations.files import bundles
from holdall_service.operations.store.index import Index
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import ingest, settlement
from tests.faults import trials
from tests.faults.injection import Strike, intercepting, killed_after
from tests.support.samples import noise


def life(world):
    session, doomed = world.session(), world.session()
    yield
    session.message("Hello", [session.form("kept.bin", noise(64, 1))])
    session.cancel(session.send_bytes("cancelled.bin", noise(64, 2)))
    file_id, _ = session.push({"private.bin": noise(64, 3), "other.bin": noise(64, 4)})
    session.purge(file_id)
    session.close()
    doomed.push({"a.bin": noise(64)})
    doomed.delete()


def nothing(_stock, *_, **__):
    return None


def forgetful_ids(stock, head, kind, *parts):
    return stock(head, kind, *parts, *([head.revision] if kind == "message" else []))


def wrong_crc(stock, pieces):
    return stock(pieces)._replace(crc32=0)


def wrong_size(stock, ledger, *given):
    ledger.draft.head.stored_bytes += 1
    return stock(ledger, *given)


def stale_slots(stock, index, slots):
    return stock(index, {number: {k: v for k, v in new.items() if v} for number, new in slots.items()})


def spare_bundles(stock, bucket, prefix, **options):
    if not prefix.startswith(keys.BUNDLES):
        stock(bucket, prefix, **options)


def overzealous(_stock, service, upload):
    """Only the sweeper's visit, by when the archive is built."""
    if upload.due_at and upload.due_at <= service.now():
        service.bucket.delete_all(keys.in_bucket(keys.OBJECTS, upload.sid))


def any_tenant(stock, service, _tenant, session_id):
    return stock(service, any_tenant.owner, session_id)


BREAKAGES = {
    "the events are not the changes": (Head, "derive", forgetful_ids),
    "a record is not of its bytes": (ingest, "examine", wrong_crc),
    "object is lost": (settlement, "discard", overzealous),
    "the head's counts are not the log's": (settlement, "add_file", wrong_size),
    "the index is not the log's": (Index, "overwritten", stale_slots),
    "the bucket has orphans": (Bucket, "delete", nothing),
    "a purged file is still in bundles": (bundles, "_blank", nothing),
    "the archive is not the session": (contents, "members", lambda stock, *given: list(stock(*given))[1:]),
    "a deleted session left": (Bucket, "delete_all", spare_bundles),
    "another tenant reaches the session": (Session, "open", any_tenant),
}


@pytest.mark.parametrize("complaint", BREAKAGES)
def test_a_broken_service_is_caught(world, no_broadcasts, monkeypatch, complaint):
    owner, name, broken = BREAKAGES[complaint]
    stock, any_tenant.owner = getattr(owner, name), world.tenant.name
    monkeypatch.setattr(owner, name, lambda *given, **options: broken(stock, *given, **options))
    # The third transaction is the message's.
    strike = Strike(killed_after, lambda call: call.operation == "TransactWriteItems", 3)
    with pytest.raises(AssertionError, match=complaint):
        trials.run(world, life, strike)


def test_a_killed_function_cleans_up_nothing(world, no_broadcasts):
    with world.trial():
        session = world.session()
        strike = Strike(killed_after, lambda call: call.operation == "CreateMultipartUpload")
        with intercepting(world.stack, strike):
            session.request_archive()
        assert len(session.stored().multiparts) == 1
