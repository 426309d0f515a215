"""The checks can fail: each test breaks the service on purpose, and names the complaint."""

from dataclasses import replace
from functools import partial

import pytest

from holdall_service.aws.bucket import Bucket
from holdall_service.items import folds, keys
from holdall_service.items.head import Head
from holdall_service.operations.archives import contents
from holdall_service.operations.files import blobs, bundles, points
from holdall_service.operations.files.ledger import Ledger
from holdall_service.operations.files.manifest import Manifest
from holdall_service.operations.history import checkpoints, fork_storage, inheritance, pruning, timeline
from holdall_service.operations.store import operation
from holdall_service.operations.store.draft import Draft
from holdall_service.operations.store.index import Index
from holdall_service.operations.store.session import Session
from holdall_service.operations.uploads import ingest, settlement
from holdall_service.operations.workspace import edit_steps, editing
from holdall_service.protocol.errors import Refusal
from tests.faults import histories, trials
from tests.faults.injection import Hold, Point, Strike, Survey, failed_before, intercepting, killed_after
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
    "object is lost": (settlement, "tidy", overzealous),
    "the head's counts are not the log's": (settlement, "add_file", wrong_size),
    "the index is not the log's": (Index, "overwritten", stale_slots),
    "the bucket has orphans": (Bucket, "delete", nothing),
    "a purged file is still in bundles": (bundles, "_blank", nothing),
    "the archive is not the session": (contents, "members", lambda stock, *given: list(stock(*given))[1:]),
    "a deleted session left": (Bucket, "delete_all", spare_bundles),
    "another tenant reaches the session": (Session, "open", any_tenant),
}


def sabotage(monkeypatch, owner, name, broken):
    stock = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **options: broken(stock, *given, **options))


@pytest.mark.parametrize("complaint", BREAKAGES)
def test_a_broken_service_is_caught(world, no_broadcasts, monkeypatch, complaint):
    any_tenant.owner = world.tenant.name
    sabotage(monkeypatch, *BREAKAGES[complaint])
    # The third transaction is the message's.
    strike = Strike(killed_after, lambda call: call.operation == "TransactWriteItems", 3)
    with pytest.raises(AssertionError, match=complaint):
        trials.run(world, life, strike)


def folding(world):
    with histories.about_to_fold(world) as session:
        yield
        session.purge(session.id_of("top.bin"))
        yield


def editing_twice(world):
    session, start = histories.edited(world)
    yield
    session.restore(start, ["src/a.bin"])
    session.checkpoint("restored")
    session.move("src", "lib")


def pruning_all(world):
    session, _ = histories.with_every_kind_of_version(world)
    yield
    session.prune(keep_versions=1)


def purging_what_a_refusal_names(world):
    session, start = histories.edited(world)
    session.prune(keep_versions=1)
    yield
    session.fork(start)
    for path in ("src/a.bin", "src/b.bin", "src/d.bin"):
        session.purge(session.id_of(path))


def forking(world):
    session, _ = histories.with_every_kind_of_version(world)
    session.push({"cited.bin": None})
    yield
    session.fork()


def uploading_twice(world):
    session = world.session()
    yield
    session.upload("a.bin", noise(64))
    session.upload("b.bin", noise(64))


def changing(**fields):
    return lambda stock, *given, **options: stock(*given, **options).model_copy(update=fields)


def packing_also(kind, field, more):
    def packed(stock, section):
        if isinstance(section, kind):
            section = replace(section, **{field: getattr(section, field) | more})
        return stock(section)

    return packed


def stuck_fold(_stock, draft, _tunables):
    draft.head.folding = True


def zeros(stock, *given):
    return [(blob, bytes(len(data))) for blob, data in stock(*given)]


def shifted(stock, *given):
    return [replace(each, blob=replace(each.blob, offset=each.blob.offset + 1)) for each in stock(*given)]


def only_the_present(stock, manifest, session, _at=None):
    stock(manifest, session)


def backwards(stock, session, since, until, **options):
    return stock(session, until, since, **options)


def never_refusing(stock, session, since, until, **options):
    try:
        return stock(session, since, until, **options)
    except Refusal:
        return stock(session, since, since, **options)


def every_path(stock, session, wanted, base):
    return stock(session, wanted.model_copy(update={"paths": None}), base)


def keeping_sources(stock, *given):
    return [each._replace(deletes_source=False) for each in stock(*given)]


def still_editing(stock, draft, *given):
    before = draft.head.editing
    stock(draft, *given)
    draft.head.editing = before


def storing_twice(stock, parent, head, *given, **options):
    stock(parent, head.model_copy(update={"sid": head.sid[::-1]}), *given, **options)
    stock(parent, head, *given, **options)


def with_history(stock, *given, history):
    return stock(*given, history=True)


def without_deletions(stock, *given):
    return (each for each in stock(*given) if each.present)


BREAKAGES_OF_HISTORY = {
    folding: {
        "the log's tail is long": (Draft, "fold_if_due", nothing),
        "the fold is not a replay": (Manifest, "cited", lambda *_: set()),
        "the fold copies bytes of no file": (folds, "packed", packing_also(folds.Copies, "offsets", {"": 0})),
        "a fold's copy is not the file": (blobs, "packed_members", zeros),
        "still in the fold": (folds, "packed", packing_also(folds.Segment, "folders", {"top.bin": 0})),
        "a pull gets other bytes": (Manifest, "gathered", shifted),
    },
    editing_twice: {
        "no fold will ever start again": (Draft, "fold_if_due", stuck_fold),
        "the listing at": (Manifest, "__init__", only_the_present),
        "a read at": (points, "version_at", lambda _stock, _session, latest, _sequence: latest),
        "the diff is not the change": (timeline, "diff", backwards),
        "the checkpoints are not": (checkpoints, "listed", changing(checkpoints=[])),
        "an edit changed what it should have left": (edit_steps, "of", every_path),
        "an edit left a path undone": (edit_steps, "of", lambda stock, *given: stock(*given)[1:]),
        "a file was half moved": (edit_steps, "of", keeping_sources),
        "an edit misreports": (editing, "edit", changing(updated=[])),
        "a false conflict": (editing, "edit", changing(conflicts=["src/c.bin"])),
        "an operation never ended": (operation, "finish", still_editing),
    },
    pruning_all: {
        "a prune dropped what it should keep": (pruning._Pruning, "_may_drop", lambda *_, **__: True),
        "a prune kept what it should drop": (pruning._Pruning, "_may_drop", nothing),
        "a prune miscounts": (pruning, "prune", changing(bytes=0)),
        "a pruned state is listed": (Manifest, "require_kept", nothing),
        "a diff shows a pruned version": (timeline, "diff", never_refusing),
    },
    purging_what_a_refusal_names: {
        "still in the tables": (operation, "forget_refusals", nothing),
        "a pruned state was forked": (Manifest, "require_kept", nothing),
    },
    forking: {
        "a fork's events are not those inherited": (inheritance, "of", with_history),
        "a fork is not its parent's state": (inheritance, "_current_and_cited", without_deletions),
        "its parent never had": (inheritance, "_unchanged_through", lambda _, __, held: held.sequence),
        "the sid of no session": (fork_storage, "store", storing_twice),
    },
    uploading_twice: {"the quota counts other bytes": (Ledger, "stored", nothing)},
}


@pytest.mark.parametrize(
    ("scenario", "complaint"),
    [(scenario, each) for scenario, breakages in BREAKAGES_OF_HISTORY.items() for each in breakages],
)
def test_a_broken_history_is_caught(world, no_broadcasts, small_steps, monkeypatch, scenario, complaint):
    sabotage(monkeypatch, *BREAKAGES_OF_HISTORY[scenario][complaint])
    with pytest.raises(AssertionError, match=complaint):
        trials.run(world, scenario, Survey())


def test_an_edit_that_hides_a_conflict_is_caught(world, no_broadcasts, small_steps, monkeypatch):
    def race(world):
        session, start = histories.edited(world)
        yield partial(session.push, {"src/a.bin": noise(64, 20)})
        session.restore(start)

    sabotage(monkeypatch, editing, "edit", changing(conflicts=[]))
    with pytest.raises(AssertionError, match="did not say so"):
        trials.run(world, race, Hold(Point(failed_before, "WorkerFunction TransactWriteItems", 1)))


def test_a_killed_function_cleans_up_nothing(world, no_broadcasts):
    with world.trial():
        session = world.session()
        strike = Strike(killed_after, lambda call: call.operation == "CreateMultipartUpload")
        with intercepting(world.stack, strike):
            session.request_archive()
        assert len(session.stored().multiparts) == 1
