import json
import re
import socket
from urllib.parse import urlsplit

import pytest
from botocore.exceptions import ClientError
from websockets.exceptions import ConnectionClosed

from holdall_service.handlers import runtime
from tests.support import backstage
from tests.support.tenants import APP_ORIGIN, MIB, next_frame, ok


@pytest.fixture
def session(tenant):
    return tenant.session()


@pytest.fixture
def part(session):
    return session.begin("a.txt", b"hello")["parts"][0]


def test_a_request_past_lambdas_payload_never_reaches_the_function(session):
    assert session.send_form("a.bin", bytes(5 * MIB)).status_code == 413


def test_an_answer_past_lambdas_payload_is_lost(stack, tenant, monkeypatch):
    monkeypatch.setitem(
        stack.functions.handlers, "ApiFunction", lambda *_: {"statusCode": 200, "body": "x" * 6 * MIB}
    )
    assert tenant.http.get("/api/config").status_code == 500


def test_the_gateway_cuts_a_request_at_the_templates_time(stack, session, monkeypatch):
    key = "GET /api/sessions/{session_id}/events"
    assert stack.http.routes[key].seconds == 30
    monkeypatch.setitem(stack.http.routes, key, stack.http.routes[key]._replace(seconds=0.2))
    assert session.http.get(f"{session.path}/events", params={"wait_seconds": 1}).status_code == 503


@pytest.mark.parametrize(
    ("frame", "code"), [("x" * 33_000, 1009), (b"binary", 1003)], ids=["large", "binary"]
)
def test_a_frame_that_the_gateway_refuses_closes_the_socket(session, frame, code):
    with session.socket() as connection:
        next_frame(connection)
        connection.send(frame)
        with pytest.raises(ConnectionClosed) as closed:
            connection.recv(10)
    assert closed.value.rcvd.code == code


def test_posting_needs_an_open_connection_and_a_frame_that_fits(session):
    gateway = runtime.service().gateway.client
    with pytest.raises(gateway.exceptions.GoneException):
        gateway.post_to_connection(ConnectionId="unknown=", Data=b"{}")
    with session.socket() as connection:
        next_frame(connection)
        [connection_id] = set(re.findall(r'"connection_id":"(.+?)"', "".join(backstage.items(session))))
        with pytest.raises(ClientError, match="PayloadTooLarge"):
            gateway.post_to_connection(ConnectionId=connection_id, Data=bytes(33_000))


@pytest.mark.parametrize("headers", [{"Host": "evil.example"}, {"Origin": "https://evil.example"}])
def test_other_sites_are_kept_out(tenant, headers):
    assert tenant.http.get("/api/config", headers=headers).status_code == 403
    assert tenant.http.get("/api/config", headers={"Origin": APP_ORIGIN}).status_code == 200


@pytest.mark.moto_only
@pytest.mark.parametrize("path", ["/", "/holdall", "/holdall/objects/x", "/moto-api/reset"])
@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
def test_the_bucket_takes_no_unsigned_request(tenant, part, method, path):
    assert tenant.bare.request(method, f"http://{urlsplit(part['url']).netloc}{path}").status_code == 403


def test_a_presigned_url_allows_only_what_was_signed(session, tenant, part):
    url, headers = part["url"], part["headers"]
    refused = [
        tenant.bare.put(url, content=b"longer", headers=headers),
        tenant.bare.put(url, content=b"hello"),
        tenant.bare.put(url.replace("/objects/", "/archives/"), content=b"hello", headers=headers),
        tenant.bare.put(url.replace("Expires=900", "Expires=9000"), content=b"hello", headers=headers),
        tenant.bare.put(url, content=b"hello", headers=headers | tenant.headers()),
        tenant.bare.put(url, content=b"hello", headers=headers | {"x-amz-copy-source": "holdall/x"}),
        tenant.bare.delete(url),
    ]
    assert {each.status_code for each in refused} <= {400, 403}
    assert backstage.objects(session) == []
    assert session.put(part, b"hello").status_code == 200


def test_a_presigned_url_expires(tenant, session):
    session.add("a.txt", b"a")
    [key] = backstage.objects(session)
    sign = runtime.service().presigner._sign
    assert tenant.bare.get(sign("get_object", key, 60)).status_code == 200
    expired = tenant.bare.get(sign("get_object", key, 0))
    assert (expired.status_code, "has expired" in expired.text) == (403, True)


def test_a_body_that_is_cut_short_stores_nothing(session, part):
    url = urlsplit(part["url"])
    head = (
        f"PUT {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\nIf-None-Match: *\r\nContent-Length: 5"
    )
    with socket.create_connection((url.hostname, url.port)) as connection:
        connection.sendall(f"{head}\r\n\r\nhel".encode())
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1000)
    assert session.put(part, b"hello").status_code == 200


@pytest.mark.moto_only
def test_the_bucket_follows_the_templates_cors_rules(tenant, part):
    def preflight(origin, method):
        return tenant.bare.options(
            part["url"], headers={"Origin": origin, "Access-Control-Request-Method": method}
        )

    assert preflight(APP_ORIGIN, "PUT").headers["Access-Control-Allow-Origin"] == APP_ORIGIN
    assert preflight("https://evil.example", "PUT").status_code == 403
    assert preflight("null", "GET").headers["Access-Control-Allow-Origin"] == "*"


def test_each_request_is_logged_under_its_id_without_its_token(stack, tenant):
    request_id = tenant.http.get("/api/config").headers["X-Request-Id"]
    log = (stack.data_dir / "service.log").read_text()
    [line] = [json.loads(line) for line in log.splitlines() if request_id in line]
    assert (line["route"], line["status"], line["tenant"]) == ("/api/config", 200, tenant.name)
    assert tenant.http.headers["Authorization"].split(".")[-1] not in log


def test_metrics_are_printed_as_cloudwatch_reads_them(tenant, monkeypatch, capsys):
    monkeypatch.setenv("POWERTOOLS_METRICS_DISABLED", "false")
    ok(tenant.http.post("/api/sessions"), 201)
    [line] = [json.loads(line) for line in capsys.readouterr().out.splitlines() if "SessionsCreated" in line]
    assert (line["_aws"]["CloudWatchMetrics"][0]["Namespace"], line["SessionsCreated"]) == ("Holdall", [1])
