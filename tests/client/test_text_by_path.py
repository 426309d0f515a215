"""Viewing and editing text by path, in the file's own encoding."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdall import Entry, InvalidRequest, LimitExceeded
from holdall._files.encodings import EditableText
from tests.client.relay import ends_with, lose_answer, pass_on
from tests.support.samples import PNG

ENCODINGS = pytest.mark.parametrize(
    ("encoding", "mark", "declared", "word"),
    [
        ("utf-8", "", False, "café 😀"),
        ("utf-8", "\ufeff", False, "café"),
        ("utf-16-le", "\ufeff", False, "表😀"),
        ("utf-16-be", "\ufeff", False, "表"),
        ("utf-32-le", "\ufeff", False, "表"),
        ("shift_jis", "", True, "表"),
        ("cp1252", "", False, "café €"),
    ],
)


def stored(session, text, encoding, declared):
    mime_type = f"text/plain; charset={encoding}" if declared else None
    return session.files.write("a.txt", text.encode(encoding), mime_type=mime_type, executable=True)


@ENCODINGS
def test_an_edit_keeps_the_encoding_and_the_line_endings(session, encoding, mark, declared, word):
    before = stored(session, f"{mark}{word}\r\none\r\nunix\nend", encoding, declared)
    assert session.files.view("a.txt").text == f"{word}\r\none\r\nunix\nend"

    after = session.files.edit("a.txt", f"{word}\none", f"{word}\n1\n2").entry

    assert session.files.read("a.txt") == f"{mark}{word}\r\n1\r\n2\r\nunix\nend".encode(encoding)
    assert (after.charset, after.mode) == (before.charset, before.mode)


@ENCODINGS
@pytest.mark.parametrize(("repeats", "size"), [(3, 9), (2**18, 2**20 - 1)], ids=["small", "large"])
def test_the_parts_of_a_text_join_up(session, encoding, mark, declared, word, repeats, size):
    text = f"{word} \r\n" * repeats
    entry, parts, start = stored(session, mark + text, encoding, declared), [], 0
    while start < entry.size:
        view = session.files.view("a.txt", start=start, size=size)
        parts.append(view.text)
        start = view.stop
    assert len(parts) > 1
    assert "".join(parts).split("\n") == text.split("\n")


@pytest.mark.parametrize(("encoding", "start"), [("utf-8", 4), ("utf-16-le", 3), ("utf-32-be", 5)])
def test_a_view_that_starts_inside_a_character_starts_at_the_next(session, encoding, start):
    stored(session, "\ufeff表é表", encoding, False)
    assert session.files.view("a.txt", start=start).text == "é表"


@pytest.mark.parametrize(
    ("data", "charset", "old", "new", "reason"),
    [
        ("表 a".encode("shift_jis"), "shift_jis", "a", "é", "has no"),
        ("表 a".encode("shift_jis"), None, "\\", "/", "unknown"),
        ("a表".encode("shift_jis"), None, "a•", "a• ", "unknown"),
        ("да a".encode("cp1251"), None, " a", " é", "unknown"),
        (b"\x87\x90 a", "cp932", "a", "b", "other bytes"),
        (PNG, None, "PNG", "GIF", "not text"),
        (b"a", None, "b", "c", "is not in"),
        (b"a", None, "", "c", "empty"),
        (b"a a", None, "a", "c", "2 times"),
        (b"xxx", None, "xx", "y", "2 times"),
    ],
    ids=lambda each: each if isinstance(each, str) and " " in each else "",
)
def test_an_edit_that_could_do_damage_is_refused(session, data, charset, old, new, reason):
    session.files.write("a.txt", data, mime_type=charset and f"text/plain; charset={charset}")
    with pytest.raises(InvalidRequest, match=reason):
        session.files.edit("a.txt", old, new)
    assert session.files.read("a.txt") == data


@given(st.text("ab\r\n", max_size=12), st.text("ab\n", min_size=1, max_size=3))
def test_replacing_a_text_by_itself_changes_no_byte(content, old):
    text = EditableText(content.encode(), Entry(path="a", type="file", size=len(content)))
    assert text.replaced(old, old) == content.encode()
    assert text.replaced(old, "!").count(b"!") == text.plain.count(old)


def test_edits_at_once_all_apply(session):
    session.files.write("list.txt", b"a0 a1 a2 a3 a4")
    together = threading.Barrier(5)

    def edit(number):
        together.wait()
        session.files.edit("list.txt", f"a{number}", f"b{number}")

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(edit, range(5)))
    assert session.files.read("list.txt") == b"b0 b1 b2 b3 b4"


def test_an_edit_that_is_overtaken_starts_again(session, relay):
    session.files.write("a.txt", b"one two")
    relay.on(ends_with("/changes"), lambda each: (session.files.write("a.txt", b"one one"), pass_on(each)))
    assert session.files.edit("a.txt", "one", "1", replace_all=True).replacements == 2
    assert session.files.read("a.txt") == b"1 1"


def test_an_edit_whose_answer_is_lost_applies_once(session, relay):
    session.files.write("a.txt", b"x")
    relay.on(ends_with("/changes"), lose_answer)
    session.files.edit("a.txt", "x", "xy")
    assert session.files.read("a.txt") == b"xy"


def test_bytes_come_with_their_entry_unless_they_are_too_many(session, relay):
    written = session.files.write("a", b"abc", metadata={"k": 1})
    assert session.files.load("a") == (written, b"abc")
    assert len(relay.requests) == 2
    with pytest.raises(LimitExceeded, match="3 bytes"):
        session.files.load("a", largest=2)
    assert [each.metadata for each in session.versions(written.attachment_id)] == [{"k": 1}]


@pytest.mark.parametrize(
    ("encoding", "declared", "text"),
    [
        ("cp1252", False, "abcd€ fg “h” ééé€ ©"),
        ("iso-2022-jp", True, "表示表示表示 b\n表示"),
        ("euc-jp", True, "表示表示表示 b\n表示"),
        ("utf-16", False, "😀😀 a😀"),
    ],
)
def test_a_view_from_any_byte_is_the_rest_of_the_text(session, encoding, declared, text):
    size = stored(session, text, encoding, declared).size
    rests = {session.files.view("a.txt", start=start).text for start in range(size + 1)}
    assert rests == {text[start:] for start in range(len(text) + 1)}


@pytest.mark.parametrize(
    ("data", "charset", "text"),
    [
        ("café 1 ü".encode()[:-1], None, "café 1 Ã"),
        ("café 1 表 ".encode() + b"\xe9", None, "café 1 表 é"),
        ("café 1 „groß“".encode("cp1252"), None, "café 1 „groß“"),
        ("表 1 ".encode("euc-jp") + b"\xff", "euc-jp", "表 1 ÿ"),
        ("café 1 x".encode("utf-16-be"), "utf-16", "café 1 x"),
        ("café 1 x".encode("utf-16-le"), "utf-16", "café 1 x"),
        ("café 1 x".encode(), "us-ascii", "café 1 x"),
        (b"\\ud800 1 x", "unicode_escape", "\\ud800 1 x"),
    ],
    ids=lambda each: ascii(each) if isinstance(each, str) else "",
)
def test_a_stray_byte_or_a_vague_charset_spoils_no_other_text(session, data, charset, text):
    session.files.write("a.txt", data, mime_type=charset and f"text/plain; charset={charset}")
    assert session.files.view("a.txt").text == text
    old = text.partition("1")[0] + "1"
    session.files.edit("a.txt", old, old[:-1] + "2")
    assert session.files.read("a.txt") == data.replace(b"1", b"2")


@pytest.mark.parametrize("declared", ["text/csv", "text/csv; charset=utf-8", "text/csv; charset=Shift_JIS"])
def test_an_edit_keeps_the_declared_type(session, declared):
    before = session.files.write("prices", b"a,1", mime_type=declared)
    after = session.files.edit("prices", "1", "2").entry
    assert (after.mime_type, after.charset) == ("text/csv", before.charset)


@pytest.mark.parametrize(("old", "new"), [(b"a", b"b"), ("a", None), ("a", "\0")])
def test_an_edit_takes_only_text(session, old, new):
    session.files.write("a.txt", b"a")
    with pytest.raises(InvalidRequest, match="must be text"):
        session.files.edit("a.txt", old, new)


@pytest.mark.parametrize(
    ("charset", "encoding", "line"),
    [
        ("Shift_JIS", "shift_jis", "表示 ソ"),
        ("windows-1251", "cp1251", "Привет"),
        ("iso-2022-jp", "iso-2022-jp", "表示"),
        ("Shift_JIS", "utf-16", "表示"),
        *((each, "utf-8", "café \\ud800") for each in ("us-ascii", "unknown", "hex", "unicode_escape")),
    ],
)
def test_a_search_reads_a_file_as_a_view_does(session, charset, encoding, line):
    text = f"some text\n{line}\n{line}"
    session.files.write("a.txt", text.encode(encoding), mime_type=f"text/plain; charset={charset}")
    found = [(each.line_number, each.line) for each in session.files.search(line)]
    assert found == [(2, line), (3, line)]
    assert session.files.view("a.txt").text == text


def test_a_file_that_its_charset_cannot_decode_does_not_stop_a_search(session):
    session.files.write("a.txt", b"found \x1b.J\x1bNa", mime_type="text/plain; charset=iso-2022-jp-2")
    assert len(session.files.search("found")) == 1
    with pytest.raises(InvalidRequest, match="not text"):
        session.files.view("a.txt")


@pytest.mark.parametrize(
    ("charset", "codec", "word"),
    [
        ("Windows-31J", "cp932", "①表"),
        ("Shift_JIS", "cp932", "①表"),
        ("windows-874", "cp874", "ไทย"),
        ("gb2312", "gbk", "國家"),
        ("euc-kr", "cp949", "똠방"),
        ("iso-8859-1", "cp1252", "“5 €”"),
        ("iso-8859-9", "cp1254", "“ş €”"),
        ("iso-8859-8-i", "iso8859-8", "שלום"),
    ],
)
def test_a_charset_means_what_it_does_in_a_browser(session, charset, codec, word):
    session.files.write("a.txt", f"{word} a".encode(codec), mime_type=f"text/plain; charset={charset}")
    assert session.files.view("a.txt").text == f"{word} a"
    assert [each.line for each in session.files.search(word)] == [f"{word} a"]
