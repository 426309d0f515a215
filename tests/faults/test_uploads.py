import base64

from tests.faults.trials import under_every_fault
from tests.support.backstage import HOUR
from tests.support.samples import PNG, noise
from tests.support.tenants import MIB

TWO_PARTS = noise(8 * MIB + 1)


@under_every_fault
def test_creating_a_session(world):
    yield
    world.session()
    yield
    world.check_usage()


@under_every_fault
def test_a_form_upload(world):
    session = world.session()
    yield
    session.form("a.txt", PNG)


@under_every_fault
def test_small_uploads_in_one_request(world):
    session, files = world.session(), {"a.png": PNG, "b.bin": noise(64), "again.png": PNG}
    listed = [{"name": name, "content": base64.b64encode(data).decode()} for name, data in files.items()]
    yield
    for stored in session.ask("POST", "/attachments", json={"files": listed})["attachments"]:
        session.uploaded(stored["attachment_id"], stored["name"], files[stored["name"]])


@under_every_fault
def test_a_single_upload(world):
    session = world.session()
    yield
    session.upload("a.txt", PNG, mime_type="text/plain")


@under_every_fault
def test_an_upload_of_bytes_that_the_session_has(world):
    session = world.session()
    session.form("a.png", PNG)
    yield
    session.upload("b.png", PNG)


@under_every_fault
def test_an_upload_in_parts_that_a_worker_verifies(world):
    session = world.session()
    with world.stack.adjusted(verified_in_request_bytes=MIB):
        yield
        session.upload("large.bin", TWO_PARTS)
        yield


@under_every_fault
def test_an_upload_in_parts_that_its_request_verifies(world):
    session = world.session()
    yield
    session.upload("large.bin", TWO_PARTS)


def read_early(session, upload):
    session.ask(
        "POST", "/uploads/complete", json={"upload_ids": [upload["upload_id"]], "still_sending": True}
    )
    session.world.stack.wait_idle()


@under_every_fault
def test_an_upload_that_is_read_early_stalls_and_is_read_again(world):
    session = world.session()
    upload = session.begin("large.bin", TWO_PARTS)
    with world.stack.adjusted(verified_in_request_bytes=MIB, stalled_parts_seconds=0):
        yield
        for part in upload["parts"]:
            session.session.put(part, TWO_PARTS)
            read_early(session, upload)
        session.complete(upload)
        session.uploaded(upload["upload_id"], "large.bin", TWO_PARTS)
        yield


@under_every_fault
def test_cancelling_an_upload_whose_parts_come_late(world):
    session = world.session()
    upload = session.begin("large.bin", TWO_PARTS)
    session.session.put(upload["parts"][0], TWO_PARTS)
    yield
    session.cancel(upload)
    session.session.put(upload["parts"][1], TWO_PARTS)
    world.stack.deliver_queues()


@under_every_fault
def test_an_upload_whose_client_left(world):
    session = world.session()
    upload = session.begin("a.png", PNG)
    yield
    session.session.put_all(upload, PNG)
    session.uploaded(upload["upload_id"], "a.png", PNG)
    world.stack.deliver_queues()


@under_every_fault
def test_the_sweeper_ending_an_abandoned_upload(world):
    session = world.session()
    upload = session.begin("large.bin", TWO_PARTS)
    session.session.put(upload["parts"][1], TWO_PARTS)
    yield
    world.sweep_in(25 * HOUR)


@under_every_fault
def test_cancelling_an_upload_whose_bytes_come_late(world):
    session = world.session()
    upload = session.begin("a.png", PNG)
    yield
    session.cancel(upload)
    session.session.put_all(upload, PNG)
    world.stack.deliver_queues()


@under_every_fault
def test_copying_an_upload_and_a_bundled_file(world):
    source, target = world.session(), world.session()
    file_ids = [source.form("a.png", PNG), *source.push({"b.bin": noise(64)})]
    yield
    target.copy(source, file_ids)
