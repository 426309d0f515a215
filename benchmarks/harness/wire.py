"""Just enough HTTP/1.1 to find where a message ends. Every byte is passed on unchanged."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

_PIECE_BYTES = 256 * 1024


@dataclass(frozen=True)
class Head:
    raw: bytes
    words: list[str]
    headers: dict[str, str]

    @property
    def status(self) -> int:
        return int(self.words[1])

    @property
    def chunked(self) -> bool:
        return self.headers.get("transfer-encoding") == "chunked"


class Wire:
    """Raises `EOFError` when the other end hangs up."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._reader = connection.makefile("rb")
        self.send = connection.sendall

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        self._socket.close()

    def has_hung_up(self) -> bool:
        try:
            return not self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def head(self) -> Head:
        lines = self._lines_to_blank()
        first, *fields = (line.decode("latin-1") for line in lines[:-1])
        pairs = (field.partition(":") for field in fields)
        return Head(b"".join(lines), first.split(), {name.lower(): text.strip() for name, _, text in pairs})

    def body(self, head: Head) -> Iterator[tuple[bytes, bool]]:
        """Each piece, and whether it is content rather than framing."""
        # MiniStack holds its body back until the head is acknowledged, which would add 40 ms to each call.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if not head.chunked:
            yield from self._content(int(head.headers.get("content-length", 0)))
            return
        while size := int((line := self._line()).partition(b";")[0], 16):
            yield line, False
            yield from self._content(size)
            yield self._line(), False
        yield line + b"".join(self._lines_to_blank()), False

    def _content(self, size: int) -> Iterator[tuple[bytes, bool]]:
        while size:
            if not (piece := self._reader.read1(min(size, _PIECE_BYTES))):
                raise EOFError
            size -= len(piece)
            yield piece, True

    def _line(self) -> bytes:
        if not (line := self._reader.readline()):
            raise EOFError
        return line

    def _lines_to_blank(self) -> list[bytes]:
        return [*iter(self._line, b"\r\n"), b"\r\n"]
