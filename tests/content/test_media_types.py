import pytest

from holdall_service.content.media_types import is_inline, kind_of
from tests.content.typed import UNKNOWN, type_of


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("__init__.py", None, "text/x-python"),
        ("a.txt", None, "text/plain"),
        ("a.csv", "image/png", "text/csv"),
        ("a.png", "image/png", UNKNOWN),
        ("a.svg", "image/svg+xml", UNKNOWN),
        ("a.pdf", "application/pdf", UNKNOWN),
        (".gitkeep", None, UNKNOWN),
    ],
)
def test_an_empty_file_takes_its_names_type_only_where_nothing_would_try_to_show_it(name, declared, expected):
    assert type_of(b"", name, declared) == expected


@pytest.mark.parametrize("top", ["text", "application"])
@pytest.mark.parametrize(
    "rest",
    [
        *("/x-a\r\nSet-Cookie: a=b", "/x-a\n", "/x-a; q=1\r\n", "/x-a\0", "/x a", "/x-a, text/html"),
        *("", "/", "/*", "/a/b", "/é", "/\N{KELVIN SIGN}", "/" + "a" * 200),
    ],
)
def test_a_malformed_declaration_is_ignored(top, rest):
    assert type_of(b"words", declared=top + rest) == "text/plain"
    assert type_of(bytes(9), declared=top + rest) == UNKNOWN


@pytest.mark.parametrize("declared", ["binary/octet-stream", "application/x-www-form-urlencoded"])
def test_a_clients_default_declaration_is_ignored(declared):
    assert type_of(bytes(9), declared=declared) == UNKNOWN


@pytest.mark.parametrize(
    ("mime_type", "inline", "kind"),
    [
        ("image/png", True, "image"),
        ("image/heic", True, "image"),
        ("audio/webm", True, "audio"),
        ("video/mp4", True, "video"),
        ("application/pdf", True, "file"),
        ("text/plain", True, "file"),
        ("image/svg+xml", False, "image"),
        ("video/x-a+xml", False, "video"),
        ("text/html", False, "file"),
        ("text/markdown", False, "file"),
        ("application/xml", False, "file"),
        (UNKNOWN, False, "file"),
    ],
)
def test_only_pictures_recordings_pdf_and_plain_text_are_inline(mime_type, inline, kind):
    assert (is_inline(mime_type), kind_of(mime_type)) == (inline, kind)
