from tests.faults.trials import under_every_fault
from tests.support.samples import noise


@under_every_fault
def test_closing_with_clean_on_close_and_an_upload_pending(world):
    session = world.session(clean_on_close=True)
    session.form("a.bin", noise(64))
    session.begin("unsent.bin", b"unsent")
    yield
    session.close()
