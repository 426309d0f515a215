from tests.faults.mirror import retried
from tests.faults.trials import under_every_fault
from tests.support.samples import noise


@under_every_fault
def test_deleting_a_session_with_a_late_upload(world):
    session = world.session()
    session.push({"a.bin": noise(64)})
    late = session.begin("late.bin", b"late")
    yield
    session.delete()
    world.stack.wait_idle()
    session.session.put_all(late, b"late")


@under_every_fault
def test_deleting_a_tenant(world):
    session = world.session()
    session.form("a.bin", noise(64))
    yield
    retried(world.tenant, "DELETE", "/api/tenant", status=202)
    session.state = "deleted"
    yield
    world.check_usage()
