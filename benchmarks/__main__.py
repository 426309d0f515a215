"""`python -m benchmarks [NAME...]`."""

import argparse
import importlib
import pkgutil
import signal
import sys
from pathlib import Path

from benchmarks import families
from benchmarks.harness.programs import BUILD, require_programs
from benchmarks.harness.report import merge_into, print_table
from benchmarks.harness.results import BENCHMARKS, BenchmarkError
from benchmarks.harness.rig import running_rig


def main() -> int:
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times Holdall beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(BENCHMARKS)}")
    parser.add_argument("--output", type=Path, default=BUILD / "bench.json", help="default: build/bench.json")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is named {unknown[0]}. Choose from: {', '.join(BENCHMARKS)}")
    try:
        require_programs()
    except BenchmarkError as error:
        parser.exit(1, f"{error}\n")
    # So that the stand-ins stop and their gigabytes are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    names, entries = options.names or list(BENCHMARKS), {}
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        try:
            with running_rig() as rig:
                entries[name] = BENCHMARKS[name](rig).entry()
        except BenchmarkError as error:
            print(f"{name} failed. {error}", file=sys.stderr)
        finally:
            merge_into(options.output, name, entries.get(name))
    print_table(entries)
    return 0 if entries.keys() == set(names) else 1


if __name__ == "__main__":
    sys.exit(main())
