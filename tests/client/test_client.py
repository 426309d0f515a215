import inspect
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import holdall
from holdall import (
    Conflict,
    ConnectionFailed,
    Forbidden,
    Holdall,
    InvalidRequest,
    NotConfigured,
    NotFound,
    Unauthorized,
)
from tests.client.relay import QUICK, ends_with, stall

ROOT = Path(__file__).parents[2]


def write_dev_file(url, token):
    Path(".holdall").mkdir()
    Path(".holdall/dev.json").write_text(json.dumps({"url": url, "token": token}))


def test_the_local_service_is_found_without_settings(stack, tenant):
    write_dev_file(stack.url, tenant.token())
    with Holdall() as client:
        assert client.config().ws_url == stack.ws_url


def test_the_local_token_goes_to_no_other_service(monkeypatch):
    write_dev_file("http://127.0.0.1:8787", "local")
    monkeypatch.setenv("HOLDALL_URL", "http://127.0.0.1:8788")
    with pytest.raises(NotConfigured, match="HOLDALL_TOKEN"):
        Holdall()


def test_a_dev_file_cannot_name_another_machine():
    write_dev_file("https://elsewhere.invalid", "theirs")
    with pytest.raises(NotConfigured, match="another machine"):
        Holdall()


@pytest.mark.parametrize(
    ("url", "token"),
    [(None, None), ("localhost:8787", "t"), ("http://127.0.0.1/#token=t", "t"), ("http://127.0.0.1", "a\nb")],
)
def test_unusable_settings_are_refused_at_once(url, token):
    with pytest.raises(NotConfigured):
        Holdall(url, token)


def test_a_service_that_is_not_running_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        with (
            Holdall(f"http://{host}", "t", retries=QUICK) as client,
            pytest.raises(ConnectionFailed, match=host),
        ):
            next(client.session("s").events(follow=True))


def test_a_token_callback_is_asked_again_only_when_its_token_is_refused(connect, tenant):
    tokens = [tenant.token(ttl=-60), tenant.token()]
    client = connect(lambda: tokens.pop(0))
    assert client.create_session().info().state == "open"
    assert tokens == []


def test_refusals_carry_the_code_of_the_service(connect, client, session, tenant):
    reader = connect(client.create_token(session_id=session.id, scope=["read"]).token)
    for call, error, code in [
        (connect(lambda: tenant.token(ttl=-60)).config, Unauthorized, "token_expired"),
        (reader.session(session.id).close, Forbidden, "forbidden"),
        (client.session("absent").info, NotFound, "session_not_found"),
        (lambda: client.create_session(session.id), Conflict, "session_exists"),
        (lambda: next(session.events(after=-1)), InvalidRequest, "invalid_parameters"),
    ]:
        with pytest.raises(error) as raised:
            call()
        assert raised.value.code == code


@pytest.mark.parametrize("bad_id", ["..", "", "a/../..", "a?b"])
def test_an_id_cannot_reach_another_route(client, session, relay, bad_id):
    with pytest.raises(NotFound):
        session.purge(bad_id)
    with pytest.raises(InvalidRequest):
        client.session(bad_id)
    assert relay.requests == []


@pytest.mark.slow
def test_sessions_are_listed_across_pages(client):
    made = {client.create_session().id for _ in range(101)}
    assert sorted(info.session_id for info in client.sessions()) == sorted(made)


def test_closing_the_client_ends_the_calls_of_other_threads(client, session, relay):
    reached = threading.Event()
    relay.on(ends_with("-events"), stall(reached))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, session.events(follow=True))
        assert reached.wait(60)
        client.close()
        with pytest.raises(RuntimeError, match="closed"):
            waiting.result(60)


@pytest.mark.parametrize("name", ["Holdall", "Session", "Files"])
def test_both_clients_have_the_same_documented_methods(name):
    def methods(kind):
        found = {name: each for name, each in inspect.getmembers(kind) if not name.startswith("_")}
        assert all(each.__doc__ for each in found.values())
        return {
            name.replace("aclose", "close"): inspect.signature(each).parameters
            for name, each in found.items()
        }

    assert methods(getattr(holdall, name)) == methods(getattr(holdall, f"Async{name}"))


def test_every_public_name_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("python.md", "workspaces.md"))
    names = [*holdall.__all__, *dir(holdall.Session), *dir(holdall.Files)]
    assert [name for name in names if not name.startswith("_") and f"`{name}" not in manual] == []


def test_the_quickstart_does_the_round_trip_on_real_files(environment):
    command = [sys.executable, "-W", "error", ROOT / "examples/quickstart.py", ROOT / "template.yaml"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Event 2: created loss.csv (text/csv)" in done.stdout
    assert "Downloaded template.yaml, identical: True" in done.stdout
    assert done.stdout.count("In the zip:") == 3


def test_the_machines_proxy_is_not_used_for_a_local_service(stack, tenant, relay, monkeypatch):
    monkeypatch.setenv("http_proxy", relay.environment["HOLDALL_PROXY"])
    monkeypatch.setenv("no_proxy", "")
    with holdall.Holdall(stack.url, tenant.token()) as client:
        assert client.config().ws_url == stack.ws_url
    assert relay.requests == []


def test_what_one_call_returns_can_be_given_to_the_next(stack, client, session):
    stored = session.upload(b"hello", name="a.txt")
    with Holdall(stack.url, client.create_token()) as reader:
        assert reader.session(session.id).read(stored) == b"hello"
    [copy] = client.create_session().copy_from(session.id, [stored])
    assert copy.sha256 == session.meta(stored).sha256


@pytest.mark.parametrize(
    ("name", "value"), [("HOLDALL_PROXY", "http://127.0.0.1:port"), ("SSL_CERT_FILE", "absent")]
)
def test_a_bad_network_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(NotConfigured, match=name):
        Holdall("https://holdall.invalid", "token")
