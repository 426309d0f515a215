"""The planner and the records, at sizes that no test could send through a bucket."""

import io
import os
import re
import stat
import tempfile
import unicodedata
import zipfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdall_service.protocol.limits import GIB, MIB
from holdall_service.protocol.paths import unsafe_link_because
from holdall_service.zips import plan
from holdall_service.zips.headers import ZipEntry
from holdall_service.zips.plan import Member, Range
from holdall_service.zips.portable_links import portable_targets
from holdall_service.zips.portable_names import portable_paths
from tests.support.zips import READERS, check_with

NEAR_THE_EDGES = st.builds(
    lambda n, by: n * MIB + by, st.sampled_from([5, 8, 11, 16, 21, 64, 69]), st.integers(-200, 200)
)
SIZES = st.one_of(st.integers(0, 100), st.integers(0, 40 * MIB), NEAR_THE_EDGES, st.integers(0, 5 * GIB))


def member(name, size, crc32=0, at=0):
    return Member(
        ZipEntry(name.encode(), crc32, size, size, False, stat.S_IFREG | 0o644, at), [Range(name, 0, size)]
    )


def joined(pieces):
    """Merges neighbouring pieces, so that two ways of cutting the same bytes compare equal."""
    whole = []
    for piece in filter(plan.size_of, pieces):
        last = whole[-1] if whole else None
        if (
            isinstance(piece, Range)
            and isinstance(last, Range)
            and (last.key, last.offset + last.size) == piece[:2]
        ):
            whole[-1] = last._replace(size=last.size + piece.size)
        elif isinstance(piece, bytes) and isinstance(last, bytes):
            whole[-1] += piece
        else:
            whole.append(piece)
    return whole


@settings(max_examples=150)
@given(st.lists(SIZES, max_size=8), st.sampled_from([1, 1, 1, 30, 1500]))
@pytest.mark.slow
def test_any_mix_of_sizes_makes_parts_that_s3_takes_and_that_hold_the_zip(sizes, repeats):
    sizes = [min(size, 200 * MIB) for size in sizes] * repeats if repeats > 30 else sizes * repeats
    pieces = plan.lay_out(member(str(n), size) for n, size in enumerate(sizes))
    parts = plan.into_parts(pieces)
    assert [part.number for part in parts] == list(range(1, len(parts) + 1))
    assert len(parts) <= 10_000
    assert all(5 * MIB <= part.size <= 5 * GIB for part in parts[:-1])
    assert all(len(part.pieces) == 1 and isinstance(part.pieces[0], Range) for part in parts if part.copied)
    assert joined(piece for part in parts for piece in part.pieces) == joined(pieces)


def test_large_files_are_mostly_copied():
    parts = plan.into_parts(plan.lay_out(member(str(n), 100 * MIB) for n in range(10)))
    assert sum(part.size for part in parts if not part.copied) < 51 * MIB


def write_sparse(path, members):
    """Every member is zeros, so the file takes almost no disk."""
    with path.open("wb") as file:
        for piece in (piece for part in plan.into_parts(plan.lay_out(members)) for piece in part.pieces):
            file.seek(piece.size, io.SEEK_CUR) if isinstance(piece, Range) else file.write(piece)


def crc_of_zeros(size):
    crc32, zeros = 0, bytes(16 * MIB)
    for start in range(0, size, len(zeros)):
        crc32 = zlib.crc32(zeros[: size - start], crc32)
    return crc32


SLOW_EDGES = [pytest.param(each, marks=pytest.mark.slow) for each in ("past 4 GiB", 65_534, 65_536)]


@pytest.fixture(scope="module", params=[65_535, *SLOW_EDGES])
def edge(request, tmp_path_factory):
    sizes = [1, 4 * GIB + 1, 2] if request.param == "past 4 GiB" else [0] * request.param
    path = tmp_path_factory.mktemp("zips") / "edge.zip"
    write_sparse(path, [member(str(n), size, size and crc_of_zeros(size)) for n, size in enumerate(sizes)])
    yield path, sizes
    path.unlink()


@pytest.mark.slow
def test_python_reads_a_zip_at_the_formats_edges_and_zip64_comes_only_when_needed(edge):
    path, sizes = edge
    with zipfile.ZipFile(path) as archive:
        assert [info.file_size for info in archive.infolist()] == sizes
        assert archive.infolist()[0].date_time[0] == 1980
        assert archive.testzip() is None
    with path.open("rb") as file:
        file.seek(-42, io.SEEK_END)
        assert (file.read(4) == b"PK\6\7") == (len(sizes) != 65_534)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.slow
def test_other_programs_read_a_zip_at_the_formats_edges(edge, reader):
    check_with(reader, edge[0])


NAMES = st.one_of(
    st.text("aA:_ .?\u00e9\u00c9e\u0301\u00dfsS\u0131i", min_size=1, max_size=3).filter(
        lambda name: name.strip(".")
    ),
    st.sampled_from(["con", "CON.txt", "_con", "nul .x", "n" * 255, "N" * 255, "aux" + ".x" * 126]),
)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.tuples(st.lists(NAMES, max_size=2), NAMES), max_size=12))
def test_portable_paths_are_legal_and_distinct_everywhere_whatever_their_order(drawn):
    paths = {"/".join([*folders, name]) for folders, name in drawn}
    portable = portable_paths(sorted(paths))
    assert portable == portable_paths(sorted(paths, reverse=True))
    assert paths <= portable.keys()
    for fold in (str.upper, lambda name: unicodedata.normalize("NFD", name).casefold()):
        assert len({fold(each) for each in portable.values()}) == len(portable)
    for name in (name for each in portable.values() for name in each.split("/")):
        assert len(name.encode()) <= 255
        assert not re.search(r"[:?]|[. ]$|^(con|nul|aux) *(\.|$)", name, re.IGNORECASE)


CLASHING = ["a", "A", "a?", "a_"]
PATHS = st.lists(st.sampled_from(CLASHING), min_size=1, max_size=2).map("/".join)
TARGETS = st.builds(
    str.__add__, st.sampled_from(["", "", "./", "../"]), st.one_of(PATHS, st.sampled_from([".", "A//a/"]))
)


def reached_on_disk(tree):
    """What each link resolves to on a real disk. A path whose target is None is a file."""
    with tempfile.TemporaryDirectory() as outer:
        root = Path(outer).resolve()
        for path, target in tree.items():
            (root / path).parent.mkdir(exist_ok=True)
            (root / path).symlink_to(target) if target else (root / path).touch()
        return {
            path: os.path.relpath((root / path).resolve(), root) for path in tree if (root / path).exists()
        }


@settings(max_examples=500)
@given(st.dictionaries(PATHS, st.one_of(st.none(), TARGETS, TARGETS), min_size=4))
@pytest.mark.slow
def test_after_renaming_every_link_reaches_what_it_did_and_a_broken_one_nothing(drawn):
    tree = {
        path: target
        for path, target in drawn.items()
        if path.rpartition("/")[0] not in drawn and not (target and unsafe_link_because(path, target))
    }
    portable = portable_paths(tree)
    targets = portable_targets({path: target for path, target in tree.items() if target}, portable)
    assert reached_on_disk({portable[path]: targets.get(path) for path in tree}) == {
        portable[path]: portable.get(end, ".") for path, end in reached_on_disk(tree).items()
    }


def test_a_long_chain_of_links_is_followed_to_its_end():
    links = {f"{n}": f"{n + 1}" for n in range(5000)} | {"5000": "a?", "!first": "0/b?"}
    assert portable_targets(links, portable_paths([*links, "a?/b?"]))["!first"] == "0/b_"
