"""The shaped link: a loopback relay, in a process of its own, that paces, delays and records requests.

It changes no byte, so a URL that was signed for the relay's address is valid behind it.
"""

import math
import multiprocessing
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.managers import BaseManager
from urllib.parse import urlsplit

from benchmarks.harness.link import BYTES_PER_SECOND, DELAY_SECONDS, LINK_HEADER, Exchange, Lane, Side, Target
from benchmarks.harness.operations import operation_of
from benchmarks.harness.wire import Head, Wire

_WITHOUT_BODY = (204, 304)


class Relay:
    def __init__(self) -> None:
        self._rate = BYTES_PER_SECOND
        self._links: dict[str, tuple[Lane, Lane]] = defaultdict(lambda: (Lane(), Lane()))
        self._exchanges: list[Exchange] = []
        self._lock = threading.Lock()

    def open(self, side: Side, target: Target, url: str) -> str:
        """A new URL for the loopback server at `url`. All the URLs of one side share a link."""
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        port = urlsplit(url).port

        def accept() -> None:
            while True:
                arguments = (Wire(listener.accept()[0]), side, target, port)
                threading.Thread(target=self._serve, args=arguments, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def set_rate(self, bytes_per_second: float) -> float:
        """For each direction of every link. Infinity also ends the delay. Returns the previous rate."""
        before, self._rate = self._rate, bytes_per_second
        return before

    def take_exchanges(self) -> list[Exchange]:
        """Returns and forgets every exchange since the last call."""
        with self._lock:
            taken, self._exchanges = self._exchanges, []
        return taken

    def _serve(self, caller: Wire, side: Side, target: Target, port: int) -> None:
        server = None
        with caller, ExitStack() as connection, suppress(EOFError, OSError):
            while True:
                request = caller.head()
                started = time.monotonic()
                time.sleep(DELAY_SECONDS[target] if self._rate < math.inf else 0)
                if server is None or server.has_hung_up():
                    connection.close()
                    server = connection.enter_context(Wire(socket.create_connection(("127.0.0.1", port))))
                if not self._exchange(caller, server, request, side=side, target=target, started=started):
                    return

    def _exchange(
        self, caller: Wire, server: Wire, request: Head, *, side: Side, target: Target, started: float
    ) -> bool:
        """Relays one request and its response. Returns whether the connection can be reused."""
        link = request.headers.get(LINK_HEADER, side)
        with self._lock:
            up, down = (_Passage(lane, self._rate, keep=target == "dynamodb") for lane in self._links[link])
        server.send(up.paced(request.raw))
        answer = server.head() if "expect" in request.headers else None
        refused_early = answer is not None and answer.status != 100
        if answer is None or not refused_early:
            if answer:
                caller.send(answer.raw)
            server.send(up.all_but_last(b"", caller.body(request), to=server))
            answer = server.head()
        bodiless = request.words[0] == "HEAD" or answer.status in _WITHOUT_BODY
        last = down.all_but_last(answer.raw, iter(()) if bodiless else server.body(answer), to=caller)
        exchange = Exchange(
            side=side,
            target=target,
            link=link,
            operation=operation_of(target, request),
            status=answer.status,
            sent=up.size,
            received=down.size,
            started=started,
            ended=time.monotonic(),
            request=bytes(up.kept),
            answer=bytes(down.kept),
        )
        with self._lock:
            self._exchanges.append(exchange)
        caller.send(last)
        body_unread = refused_early and request.headers.get("content-length") != "0"
        return not body_unread and answer.headers.get("connection") != "close"


class _Passage:
    """Sends one request or response along a lane, and counts its body's bytes."""

    def __init__(self, lane: Lane, rate: float, *, keep: bool) -> None:
        self.size = 0
        self.kept = bytearray()
        self._lane = lane
        self._rate = rate
        self._keep = keep

    def paced(self, piece: bytes) -> bytes:
        self._lane.carry(len(piece), self._rate)
        return piece

    def all_but_last(self, head: bytes, body: Iterator[tuple[bytes, bool]], *, to: Wire) -> bytes:
        """Returns the last piece unsent, so that the exchange is recorded before the caller has it all."""
        held = self.paced(head)
        for piece, is_content in body:
            to.send(held)
            held = self.paced(piece)
            if is_content:
                self.size += len(piece)
                if self._keep:
                    self.kept += piece
        return held


class _Process(BaseManager):
    pass


_Process.register("Relay", Relay)


@contextmanager
def running_relay() -> Iterator[Relay]:
    with _Process(ctx=multiprocessing.get_context("spawn")) as process:
        yield process.Relay()  # type: ignore[attr-defined]
