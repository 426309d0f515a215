"""The shaped link, in front of a small server. Times are only held to lower bounds."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.harness.link import LINK_HEADER
from benchmarks.harness.relay import running_relay
from tests.support.tenants import http_client

MB = 1_000_000


class Server(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(self.headers["Host"].encode())

    def do_GET(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write((b"%x\r\n%s\r\n" % (MB // 2, bytes(MB // 2))) * 2 + b"0\r\n\r\n")

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(MB))
        self.end_headers()

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def relay():
    with running_relay() as relay:
        relay.set_rate(20 * MB)
        yield relay


@pytest.fixture
def http(relay, server_url):
    relay.take_exchanges()
    with http_client(base_url=relay.open("client", "s3", server_url)) as http:
        yield http


@pytest.mark.parametrize(("method", "body"), [("PUT", bytes(MB)), ("GET", None)], ids=["up", "down"])
def test_connections_share_the_rate(http, method, body):
    started = time.monotonic()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: http.request(method, "/bucket/key", content=body), range(6)))
    assert time.monotonic() - started > 0.25


def test_each_request_on_a_kept_connection_is_delayed(http):
    started = time.monotonic()
    for _ in range(10):
        http.head("/bucket/key")
    assert time.monotonic() - started >= 0.15


def test_the_host_that_was_signed_reaches_the_server(http):
    assert http.put("/bucket/key", content=b"x").text == http.base_url.netloc.decode()


def test_requests_are_recorded_by_operation_link_and_size(http, relay):
    host = http.put(
        "/bucket/key?partNumber=1&uploadId=u", content=bytes(700), headers={"Expect": "100-continue"}
    )
    http.put("/bucket/key?partNumber=2&uploadId=u", headers={"x-amz-copy-source": "a/b", LINK_HEADER: "w1"})
    http.head("/bucket/key")
    assert http.get("/bucket/key").content == bytes(MB)
    http.get("/bucket/?list-type=2")
    assert [(each.operation, each.link, each.sent, each.received) for each in relay.take_exchanges()] == [
        ("UploadPart", "client", 700, len(host.content)),
        ("UploadPartCopy", "w1", 0, len(host.content)),
        ("HeadObject", "client", 0, 0),
        ("GetObject", "client", 0, MB),
        ("ListObjects", "client", 0, MB),
    ]
