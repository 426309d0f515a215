"""The list of benchmarks, by name."""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType

from benchmarks.harness.results import Result
from benchmarks.harness.rig import Rig

Benchmark = Callable[[Rig], Result]
_BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(function: Benchmark) -> Benchmark:
    """Lists the function under its own name. It is called with a new, empty rig."""
    _BENCHMARKS[function.__name__] = function
    return function


def benchmarks_in(package: ModuleType) -> dict[str, Benchmark]:
    """Imports each module of the package, and returns the benchmarks that they define."""
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _BENCHMARKS
