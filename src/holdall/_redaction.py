"""Keeps tokens, signed URLs and links' tickets out of the client's logs, and those of its libraries."""

import logging
import re

# httpx logs each URL, httpcore each Location header, and websockets the path of its handshake. Our own
# lines quote errors, in which a proxy may have quoted a URL.
_CHATTY_LOGGERS = ("httpx", "httpcore.http11", "holdall.socket", "holdall")
_SIGNED_QUERY = re.compile(r"""\?[^\s'"?]*(?:signature|token)=[^\s'"]*""", re.IGNORECASE)
# Also percent-encoded, as in a proxy's redirect to its sign-in page.
_TICKET = re.compile(r"(api(?:/|%2F)(?:links|sites)(?:/|%2F))[\w.-]+", re.IGNORECASE)


def redact_logs() -> None:
    for name in _CHATTY_LOGGERS:
        logging.getLogger(name).addFilter(_redact)


def redacted(text: str) -> str:
    return _TICKET.sub(r"\1[redacted]", _SIGNED_QUERY.sub("?[redacted]", text))


def _redact(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if (safe := redacted(message)) != message:
        record.msg, record.args = safe, None
    return True
