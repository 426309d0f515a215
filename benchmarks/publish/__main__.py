"""`python -m benchmarks.publish`: rewrites the docs' tables and chart from build/bench.json."""

import argparse
import json
from pathlib import Path

from benchmarks import families
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.programs import BUILD
from benchmarks.harness.registry import benchmarks_in
from benchmarks.publish.chart import draw
from benchmarks.publish.tables import Entries, comparisons, cost_table, headline_table, times_table


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.publish", description=__doc__)
    parser.add_argument("--input", type=Path, default=BUILD / "bench.json", help="default: build/bench.json")
    parser.add_argument("--root", type=Path, default=BUILD.parent, help="default: this checkout")
    options = parser.parse_args(arguments)
    try:
        _publish(_whole_run(options.input), options.root)
    except (BenchmarkError, FileNotFoundError) as error:
        parser.exit(1, f"{error}\n")


def _whole_run(path: Path) -> Entries:
    entries: Entries = json.loads(path.read_text())
    names = benchmarks_in(families)
    if missing := [name for name in names if "run" not in entries.get(name, {})]:
        raise BenchmarkError(f"{path} is not a whole run: it lacks {', '.join(missing)}. Run `make bench`.")
    if len({entries[name]["run"]["started"] for name in names}) > 1:
        raise BenchmarkError(f"{path} mixes several runs. Run `make bench`.")
    return entries


def _publish(entries: Entries, root: Path) -> None:
    readme, page = root / "README.md", root / "docs" / "performance.md"
    # Every text is made before any is written, so that a failure leaves all three files unchanged.
    texts = {
        readme: _filled(readme, speed=headline_table(entries)),
        page: _filled(page, times=times_table(entries), cost=cost_table(entries)),
        root / "docs" / "images" / "speed.svg": draw(comparisons(entries)),
    }
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")


def _filled(path: Path, **tables: str) -> str:
    """The page's text, with each table between the two comments that bear its name."""
    text = path.read_text(encoding="utf-8")
    for name, table in tables.items():
        start, end = f"<!-- benchmarks.publish: {name} -->", f"<!-- end of {name} -->"
        before, _, rest = text.partition(start)
        _, found, after = rest.partition(end)
        if not found:
            raise BenchmarkError(f"{path} needs the line {start} and, after it, {end}.")
        text = f"{before}{start}\n\n{table}\n\n{end}{after}"
    return text


if __name__ == "__main__":
    main()
