import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import families
from benchmarks.harness.registry import benchmarks_in
from benchmarks.publish.__main__ import main

PROJECT = Path(__file__).parents[2]
README, PAGE, CHART = FILES = ("README.md", "docs/performance.md", "docs/images/speed.svg")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "docs" / "images").mkdir(parents=True)
    for name in FILES:
        shutil.copy(PROJECT / name, tmp_path / name)
    return tmp_path


@pytest.fixture
def entries():
    calls = (
        "meta",
        "read",
        "step",
        "listing",
        "all events",
        "pull",
        "archive",
        "files.list",
        "unchanged pull",
    )
    figures = {f"{call} at 50000": 7 for call in calls}
    figures |= {"local_mode_seconds": 88, "sweeper_usd": 0.5}
    for sessions in (1000, 100_000, 10_000_000):
        figures |= {f"{part}_usd_for_{sessions}": 1 for part in ("requests", "storage", "transfer")}
    run = {"started": "monday", "cores": 64, "python": "3.99"}
    entry = {"seconds": 33, "peer": "tar + zstd --fast", "peer_seconds": 22, "figures": figures, "run": run}
    return dict.fromkeys(
        benchmarks_in(families), entry | {"others": dict.fromkeys(["changed", "restored", "fetched"], entry)}
    )


def publish(root, entries):
    (root / "bench.json").write_text(json.dumps(entries))
    main(["--input", str(root / "bench.json"), "--root", str(root)])


def texts(root):
    return {name: (root / name).read_text() for name in FILES}


def prose(text):
    return [line for line in text.splitlines() if line and not line.startswith(("|", "Measured on"))]


def test_a_whole_run_fills_both_pages_and_the_chart(root, entries):
    publish(root, entries)
    found = texts(root)
    assert "| Pull them | 33.00 s | tar + zstd 22.00 s |\n" in found[README]
    assert "| Pull them † | 33.00 s | tar + zstd 22.00 s | 1.50 |\n" in found[PAGE]
    assert "`holdall dev` | 88.00 s |" in found[PAGE]
    assert "| 1,000 | $1.50 | $1.00 | $1.00 | $3.50 |\n" in found[PAGE]
    assert "64 cores" in found[PAGE]
    assert "tar + zstd 22.00 s" in ElementTree.fromstring(found[CHART]).itertext()


def test_publishing_replaces_the_old_figures_and_keeps_the_prose(root, entries):
    before = texts(root)
    publish(root, entries)
    publish(root, json.loads(json.dumps(entries).replace("33", "44")))
    for name in (README, PAGE):
        assert "33.00 s" not in texts(root)[name]
        assert prose(texts(root)[name]) == prose(before[name])


def refusal(root, entries, capsys):
    before = texts(root)
    with pytest.raises(SystemExit, match="1"):
        publish(root, entries)
    assert texts(root) == before
    return capsys.readouterr().err


def test_a_partial_run_is_refused(root, entries, capsys):
    del entries["zip_memory"]
    assert "lacks zip_memory" in refusal(root, entries, capsys)


def test_a_run_with_one_benchmark_repeated_later_is_refused(root, entries, capsys):
    entries["pull"] = entries["pull"] | {"run": {"started": "tuesday"}}
    assert "mixes several runs" in refusal(root, entries, capsys)


def test_a_page_that_lost_a_marker_is_refused(root, entries, capsys):
    (root / PAGE).write_text(texts(root)[PAGE].replace("<!-- end of cost -->", ""))
    assert "end of cost" in refusal(root, entries, capsys)
