from tests.faults import promises
from tests.faults.trials import under_every_fault
from tests.support.samples import noise


@under_every_fault
def test_an_archive_that_workers_share(world):
    session = world.session()
    session.form("a.txt", b"some text\n" * 1000)
    session.form("b.txt", b"more text\n" * 1000)
    session.push({"c.bin": noise(64)})
    with world.stack.adjusted(deflating_share_bytes=1):
        yield
        archive_id = session.request_archive()
        yield
    archive = session.ask("GET", f"/archives/{archive_id}")
    promises.check_archive(session, world.tenant.bare.get(archive["url"]).content)


@under_every_fault
def test_purging_from_the_closing_archive_after_cleaning(world):
    session = world.session(clean_on_close=True)
    file_id = session.form("private.bin", noise(64, 1))
    session.form("kept.bin", noise(64, 2))
    session.close()
    yield
    session.purge(file_id)
