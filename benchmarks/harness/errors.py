"""The one error that the benchmarks raise."""


class BenchmarkError(Exception):
    """The benchmark could not run, or its result was wrong. No time is reported for it."""
