"""Keeps tokens and signed URLs out of the logs of the libraries that carry them."""

import logging
import re

# httpx logs each URL, httpcore each Location header, and websockets the path of its handshake.
_CHATTY_LOGGERS = ("httpx", "httpcore.http11", "holdall.socket")
_SIGNED_QUERY = re.compile(r"""\?[^\s'"?]*(?:signature|token)=[^\s'"]*""", re.IGNORECASE)


def redact_logs() -> None:
    for name in _CHATTY_LOGGERS:
        logging.getLogger(name).addFilter(_redact)


def _redact(record: logging.LogRecord) -> bool:
    message, found = _SIGNED_QUERY.subn("?[redacted]", record.getMessage())
    if found:
        record.msg, record.args = message, None
    return True
