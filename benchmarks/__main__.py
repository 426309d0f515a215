"""`python -m benchmarks [NAME...]`."""

import argparse
import os
import platform
import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import families
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.programs import BUILD, require_programs
from benchmarks.harness.registry import benchmarks_in
from benchmarks.harness.report import merge_into, print_table
from benchmarks.harness.rig import running_rig


def main() -> int:
    known = benchmarks_in(families)
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times Holdall beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(known)}")
    parser.add_argument("--output", type=Path, default=BUILD / "bench.json", help="default: build/bench.json")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no benchmark is named {unknown[0]}. Choose from: {', '.join(known)}")
    try:
        require_programs()
    except BenchmarkError as error:
        parser.exit(1, f"{error}\n")
    # Treats SIGTERM like Ctrl-C, so that the stand-ins are stopped and their data is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    names, entries = options.names or list(known), {}
    # Stored with each entry, so that `benchmarks.publish` can tell whether they come from one run.
    run = {
        "started": datetime.now(UTC).isoformat(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        started = time.monotonic()
        try:
            with running_rig() as rig:
                entries[name] = known[name](rig).entry() | {"run": run}
            print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
        except BenchmarkError as error:
            print(f"{name} failed. {error}", file=sys.stderr)
        finally:
            merge_into(options.output, name, entries.get(name))
    print_table(entries)
    return 0 if entries.keys() == set(names) else 1


if __name__ == "__main__":
    sys.exit(main())
