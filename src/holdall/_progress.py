"""Reports of how far a transfer has come."""

from collections.abc import Callable

OnProgress = Callable[[int, int], object]
"""Takes the bytes done and the bytes in all. The first decreases when bytes must be sent again."""


class Meter:
    def __init__(self, total: int, report: OnProgress | None) -> None:
        self.total = total
        self._report = report
        self._done = 0

    def add(self, count: int) -> None:
        self.set(self._done + count)

    def share(self) -> OnProgress:
        """A callback for one of the transfers that this meter adds up."""
        counted = 0

        def report(done: int, _total: int) -> None:
            nonlocal counted
            self.add(done - counted)
            counted = done

        return report

    def set(self, done: int) -> None:
        self._done = done
        if self._report:
            self._report(done, self.total)
