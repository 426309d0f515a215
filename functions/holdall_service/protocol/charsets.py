"""Reading a declared charset, in the same way for the service's search and the client's text."""

import codecs
import re

STRAY_BYTE = re.compile("[\udc80-\udcff]")
"""What `surrogateescape` makes of a byte that is not in the encoding."""
# Bytes that are not UTF-8 are most often from Windows, as in a spreadsheet's CSV.
AS_WINDOWS_TEXT = {0xDC00 + each: bytes([each]).decode("cp1252", "replace") for each in range(128, 256)}

# Labels that Python lacks.
_LABELS = {
    "windows-31j": "cp932",
    "x-sjis": "cp932",
    "windows-874": "cp874",
    "x-gbk": "gbk",
    "iso-8859-8-i": "iso8859-8",
}
# Files with these labels often hold Windows' larger set, so browsers read them as that.
_WIDER = {
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "gb2312": "gbk",
    "euc_kr": "cp949",
    "tis-620": "cp874",
}
# Python's own codecs, in which no file is saved, and ASCII, which is declared for much that is not.
_IGNORED = re.compile(r"ascii|idna|punycode|.*escape|undefined|utf-7")


def codec_of(charset: str | None) -> str:
    """Python's name for it, or UTF-8 if it is none that text is saved in."""
    label = (charset or "utf-8").lower()
    try:
        # `lookup` also finds codecs that are not for text, which `decode` refuses.
        b"\n".decode(name := codecs.lookup(_LABELS.get(label, label)).name, "ignore")
    except (LookupError, UnicodeError):
        return "utf-8"
    return "utf-8" if _IGNORED.fullmatch(name) else _WIDER.get(name, name)
