"""The Content-Disposition header: ASCII only, whatever the name."""

import re
from urllib.parse import quote

# Browsers decode "%" in the plain parameter, and some end it at ";".
_NOT_PLAIN = re.compile(r'[^\x20-\x7e]|["\\%;]')


def content_disposition(name: str, *, inline: bool) -> str:
    how = "inline" if inline else "attachment"
    fallback = _NOT_PLAIN.sub("_", name)
    exact = "" if fallback == name else f"; filename*=UTF-8''{quote(name, safe='')}"
    return f'{how}; filename="{fallback}"{exact}'
