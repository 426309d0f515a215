"""A small workspace file's link is its own authority, so its ticket is in no log and no error."""

import logging
import traceback
from urllib.parse import quote

import pytest

from holdall import HoldallError
from tests.client.relay import ALWAYS, cut_request, pass_on, reply
from tests.support.tenants import HttpSession


def is_link(request):
    return request.path.startswith("/api/links/")


def redirect_to_sign_in(exchange):
    page = exchange.path.partition("/api/")[0] + "/sign-in?next=" + quote(exchange.path, safe="")
    reply(302, headers={"Location": page})(exchange)


def quote_the_url(exchange):
    reply(502, f"<p>Could not fetch {exchange.path}</p>".encode())(exchange)


@pytest.mark.parametrize("fault", [pass_on, cut_request, redirect_to_sign_in, quote_the_url])
def test_no_ticket_is_logged_at_any_level_or_shown_in_an_error(session, tenant, stack, relay, caplog, fault):
    """The service runs in this process, so its libraries' records are caught too."""
    file_id = HttpSession(tenant, session.id).write("a.txt", b"a")
    relay.on(is_link, fault, times=ALWAYS)
    with caplog.at_level(logging.DEBUG):
        try:
            outcome = session.read(file_id).decode()
        except HoldallError:
            outcome = traceback.format_exc()
    assert (outcome == "a") == (fault is pass_on)
    signatures = {request.path.rpartition(".")[2] for request in relay.requests if is_link(request)}
    shown = "\n".join([outcome, caplog.text, (stack.data_dir / "service.log").read_text()])
    assert signatures
    assert "HTTP Request: GET" in shown
    assert [line for line in shown.splitlines() if any(each in line for each in signatures)] == []


def test_a_ticket_that_a_proxy_quotes_is_not_logged_with_the_retry(session, tenant, relay, caplog):
    file_id = HttpSession(tenant, session.id).write("a.txt", b"a")
    relay.on(is_link, lambda exchange: reply(502, {"detail": f"No answer from {exchange.path}"})(exchange))
    with caplog.at_level(logging.INFO, "holdall"):
        assert session.read(file_id) == b"a"
    [line] = (each.getMessage() for each in caplog.records if "Trying again" in each.getMessage())
    assert line.endswith("/api/links/[redacted]")
