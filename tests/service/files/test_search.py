import random
from collections import Counter

import pytest

from tests.support import backstage
from tests.support.history import get
from tests.support.tenants import MIB, deleted, ok, refusal, written


def ask(session, text="needle", **params):
    return session.http.get(f"{session.path}/search", params={"text": text, **params})


def pages(session, text="needle", **params):
    yield (page := ok(ask(session, text, **params)))
    while page["next_page"]:
        yield (page := ok(ask(session, text, **params | {"page": page["next_page"]})))


def found(session, text="needle", **params):
    return [
        (each["path"], each["line_number"], each["line"])
        for page in pages(session, text, **params)
        for each in page["matches"]
    ]


def paths(session, **params):
    return [path for path, _, _ in found(session, **params)]


def test_search_gives_each_line_of_text_files_and_uploads_that_holds_the_literal_text(session):
    session.change(
        written("src/a.py", b"x\nf(a.*) f(a.*)\n\nF(A.*)\nf(abc)"),
        written("page.html", b"<html>f(a.*)"),
        written("data.bin", b"\0\1\2 f(a.*)"),
        written("empty.txt", b""),
        {"path": "link", "link": "f(a.*)"},
    )
    upload = session.add("notes.txt", b"see f(a.*)\n")
    assert found(session, "f(a.*)") == [
        ("page.html", 1, "<html>f(a.*)"),
        (f"attachments/{upload}/notes.txt", 1, "see f(a.*)"),
        ("src/a.py", 2, "f(a.*) f(a.*)"),
    ]
    for folder in ("src", "src/a.py"):
        lines = found(session, "f(a.*)", folder=folder, ignore_case=True, limit=1)
        assert [number for _, number, _ in lines] == [2, 4]
    assert refusal(ask(session, folder="sr")) == (404, "path_not_found")
    assert refusal(ask(session, page="1.YQ==")) == (400, "bad_request")
    assert {ask(session, text).status_code for text in ("", "a\nb", "a" * 501)} == {422}


def test_text_is_found_however_it_was_saved(session):
    encodings = ["cp1252", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-8", "utf-8-sig"]
    session.change(*(written(each, "Café €1\r\nno\r\nCAFÉ €2".encode(each)) for each in encodings))
    assert found(session, "café €", ignore_case=True) == [
        (each, *line) for each in encodings for line in [(1, "Café €1"), (3, "CAFÉ €2")]
    ]


def test_a_glob_chooses_files_as_ripgreps_does(session):
    every = ["a.py", "b.ts", "src/c.ts", "src/d.py", "src/[id]/e.tsx", "x/src/f.ts"]
    session.change(*(written(path, b"needle") for path in every), written("y/" + "a" * 200, b"hay"))
    chosen = {
        "*.py": ["a.py", "src/d.py"],
        "./*.py": ["a.py"],
        "src/*.ts": ["src/c.ts"],
        "src/**/*.{ts,tsx}": ["src/c.ts", "src/[id]/e.tsx"],
        r"**/\[id\]/*": ["src/[id]/e.tsx"],
        "[^a-e].??": ["x/src/f.ts"],
        "!src": ["a.py", "b.ts"],
        "*a" * 100 + "b": [],
    }
    assert {glob: paths(session, glob=glob) for glob in chosen} == chosen
    assert paths(session, folder="x", glob="src/*") == paths(session, folder="x", glob="x/**") == every[-1:]
    assert refusal(ask(session, glob="{a,b}" * 40)) == (400, "bad_request")


@pytest.mark.parametrize(
    ("encoding", "block_bytes"),
    [
        ("utf-8", 2000),
        *(pytest.param(each, 148, marks=pytest.mark.slow) for each in ("utf-8-sig", "utf-16", "utf-32")),
    ],
)
def test_pages_lose_and_repeat_nothing_wherever_they_end(session, adjust, encoding, block_bytes):
    chance = random.Random(0)
    lines = ["".join(chance.choices(["né😀dle", "😀", "İ", "ab "], k=chance.randrange(5))) for _ in range(25)]
    lines[7] = "😀" * 1100 + "né😀dle" + "é" * 600 + "né😀dle"
    data = "\r\n".join(lines).encode(encoding)
    session.write("a.txt", data)
    upload = session.upload("b.txt", data)
    lines[7] = "😀" * 497 + "né😀dle" + "é" * 497
    expected = [
        (path, number, line)
        for path in ("a.txt", f"attachments/{upload['attachment_id']}/b.txt")
        for number, line in enumerate(lines, 1)
        if "né😀dle" in line
    ]
    adjust(search_block_bytes=block_bytes, search_seconds=0)
    assert found(session, "NÉ😀DLE", ignore_case=True, limit=4) == expected


def test_later_pages_show_the_first_pages_point_but_nothing_purged(session):
    ids = [session.write(name, b"needle\nneedle " + name.encode()) for name in "abc"]
    first = ok(ask(session, limit=1))
    session.change(deleted("b"), written("d", b"needle"))
    ok(session.purge(ids[0]), 204)
    assert paths(session, page=first["next_page"]) == paths(session, at=first["cursor"]) == [*"bbcc"]
    ok(session.http.post(f"{session.path}/prune", json={"keep_versions": 1}))
    assert refusal(ask(session, at=first["cursor"])) == (410, "pruned")
    assert refusal(ask(session, page=first["next_page"])) == (410, "pruned")
    assert paths(session) == [*"ccd"]


@pytest.mark.slow
def test_a_page_is_small_whatever_the_files_hold(session):
    session.upload("line.txt", b"x" * 12 * MIB + b"needle" + b"y" * 8 * MIB + b"needle\nneedle")
    long, short = ok(ask(session))["matches"]
    assert (long["line"], long["truncated"]) == ("x" * 497 + "needle" + "y" * 497, True)
    assert (short["line_number"], short["truncated"]) == (2, False)

    session.upload("log.txt", (b"needle" + b"." * 900 + b"\n") * 6000)
    every = list(pages(session, glob="log.txt", limit=10_000))
    assert max(len(page["matches"]) for page in every) < 1200
    assert [each["line_number"] for page in every for each in page["matches"]] == list(range(1, 6001))


@pytest.mark.slow
def test_thousands_of_files_take_one_request_and_few_calls(stack, session):
    for start in range(0, 5000, 1000):
        numbers = range(start, start + 1000)
        session.change(*(written(f"src/{n % 50}/{n}.py", b"value = %d\n" % n * 50) for n in numbers))
    with backstage.counted_calls(stack) as calls:
        page = ok(ask(session, "= 4321"))
    assert (len(page["matches"]), page["next_page"]) == (50, None)
    assert calls <= Counter(GetItem=2, BatchGetItem=2, Query=1, GetObject=20)


def test_accents_are_found_whether_composed_or_not(session):
    session.change(written("mac.txt", "Ko\u0308ln".encode()), written("other.txt", "K\u00f6ln".encode()))
    for text in ("K\u00f6ln", "Ko\u0308ln"):
        assert len(ok(get(session, "search", text=text))["matches"]) == 2
