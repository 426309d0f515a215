"""A deletion whose answer is lost is sent again, and erases nothing that came in between."""

from tests.support.tenants import HttpSession


def is_deletion(request):
    return request.method == "DELETE"


def lose_answer_then(act):
    def fault(exchange):
        exchange.forward()
        act()

    return fault


def test_a_retried_purge_spares_a_file_pushed_in_between(session, tenant, relay):
    writer = HttpSession(tenant, session.id)
    file_id = writer.write("a.txt", b"old")
    relay.on(is_deletion, lose_answer_then(lambda: writer.write("a.txt", b"new")))
    session.purge(file_id)
    assert (sum(map(is_deletion, relay.requests)), session.read(file_id)) == (2, b"new")
    session.purge(file_id)
    assert session.info().files == 0


def test_a_retried_tenant_erasure_spares_a_session_made_in_between(client, tenant, relay):
    earlier = tenant.session()
    relay.on(is_deletion, lose_answer_then(lambda: tenant.session(session_id="later")))
    client.delete_tenant()
    assert sum(map(is_deletion, relay.requests)) == 2
    assert [tenant.http.get(path).status_code for path in (earlier.path, "/api/sessions/later")] == [404, 200]
