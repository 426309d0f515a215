"""What a benchmark returns: its times and its goals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.runs import Run


class Goal(NamedTuple):
    what: str
    measured: float
    at_most: float

    @property
    def met(self) -> bool:
        return self.measured <= self.at_most


@dataclass(frozen=True, kw_only=True)
class Result:
    """`figures` go into the report as they are."""

    run: Run
    peers: list[Run]
    goals: list[Goal]
    figures: dict[str, float] = field(default_factory=dict)
    others: dict[str, tuple[Run, list[Run]]] = field(default_factory=dict)
    """Further work that it timed, by name: Holdall's run and the peers'."""

    def entry(self) -> dict[str, Any]:
        peer, peer_counts = fastest(self.peers), fastest(self.peers).counts()
        return {
            "seconds": round(self.run.seconds, 3),
            "peer": peer.label,
            "peer_seconds": round(peer.seconds, 3),
            **self.run.counts(),
            "peer_requests": peer_counts["requests"]["s3"],
            "peer_estimated_usd": peer_counts["estimated_usd"],
            "peers_tried": {each.label: round(each.seconds, 3) for each in self.peers},
            "figures": {name: round(value, 3) for name, value in self.figures.items()},
            "others": {
                name: {
                    "seconds": round(run.seconds, 3),
                    "peer": fastest(peers).label,
                    "peer_seconds": round(fastest(peers).seconds, 3),
                }
                for name, (run, peers) in self.others.items()
            },
            "goals": [
                goal._asdict() | {"measured": round(goal.measured, 3), "met": goal.met} for goal in self.goals
            ],
        }


def fastest(runs: list[Run]) -> Run:
    return min(runs, key=lambda run: run.seconds)


def median_of_three(measure: Callable[[], Run]) -> Run:
    """For Holdall's short runs, whose times vary. A peer is always given its best run."""
    return sorted((measure() for _ in range(3)), key=lambda run: run.seconds)[1]


def times_faster(times: int, run: Run, peers: list[Run]) -> Goal:
    return within(1 / times, run, peers)


def within(ratio: float, run: Run, peers: list[Run], *, what: str = "time") -> Goal:
    return Goal(f"{what} / the best peer's", run.seconds / fastest(peers).seconds, at_most=ratio)


def require_same(found: dict[str, str], expected: dict[str, str], *, where: str) -> None:
    """Both arguments map each file's name to its SHA-256."""
    if wrong := sorted({name for name, _ in found.items() ^ expected.items()}):
        raise BenchmarkError(f"{where}: {len(wrong)} missing, extra or different, such as {wrong[0]}.")
