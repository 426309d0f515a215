"""Running a scenario once for each way in which each of its AWS calls can go wrong.

A scenario is a generator. It prepares and yields, acts under the fault, and may yield again to check more
once the sweeper has been.

A scenario with many points gets a kill after each write, and a seeded sample of the other faults.
HOLDALL_ALL_FAULTS=1 tries them all.

A race is a scenario that first yields its rival: what someone else does while one of its workers is held just
before an AWS call.
"""

import os
import random
import traceback
from collections import Counter
from contextlib import closing

import pytest

from tests.faults.injection import Hold, Strike, Survey, failed_before, intercepting, killed_after

_FAILURES_SHOWN = 4
_MOST_POINTS = 45
_MOST_MOMENTS = 4
ALL_FAULTS = bool(os.environ.get("HOLDALL_ALL_FAULTS"))


def run(world, scenario, intercept):
    with world.trial(), closing(scenario(world)) as steps:
        rival = next(steps)
        world.stack.deliver_queues()
        for mirror in world.mirrors:
            if mirror.files and mirror.state != "deleted":
                mirror.take_listing()
        world.race = (intercept, rival) if isinstance(intercept, Hold) else None
        with intercepting(world.stack, intercept):
            try:
                next(steps, None)
            finally:
                world.let_workers_run()
        world.check(every_point=not isinstance(intercept, Strike | Hold))
        next(steps, None)


def _chosen(points, most, *, first):
    if ALL_FAULTS:
        return points
    points = sorted(points, key=str)
    random.Random(0).shuffle(points)
    points.sort(key=lambda point: not first(point))
    return points[:most]


def survives_every_fault(world, scenario, *, only_in="", most=_MOST_POINTS):
    run(world, scenario, survey := Survey())
    points = [point for point in survey.points if point.label.startswith(only_in)]
    _try_each(
        world, scenario, _chosen(points, most, first=lambda each: each.fault is killed_after), Strike.at
    )


def survives_every_moment(world, race):
    """A sample prefers the moments before a write, when what the worker has read may go stale."""
    run(world, race, survey := Survey())
    points = [point for point in survey.points if point.label.startswith("WorkerFunction")]
    writes = {point[1:] for point in points if point.fault is killed_after}
    calls = [point for point in points if point.fault is failed_before]
    _try_each(world, race, _chosen(calls, _MOST_MOMENTS, first=lambda each: each[1:] in writes), Hold)


def _try_each(world, scenario, points, intercept_at):
    struck, failures = Counter(), []
    for point in points:
        try:
            run(world, scenario, strike := intercept_at(point))
        except Exception:
            failures.append(f"{point}\n{traceback.format_exc(limit=-2)}")
        if len(failures) == _FAILURES_SHOWN:
            break
        struck[point.fault.__name__] += strike.has_struck
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    print(f"{scenario.__name__}: {struck.total()} of {len(points)} faults struck: {dict(struck)}")
    # Ids are random, so a run may need a batch or two fewer than the survey did.
    assert struck.total() >= 0.8 * len(points) > 0


def under_every_fault(scenario, **options):
    """Makes a test of the scenario."""

    def test(world, no_broadcasts):
        survives_every_fault(world, scenario, **options)

    return test


def at_every_moment(race):
    """Makes a test of the race."""

    def test(world, no_broadcasts):
        survives_every_moment(world, race)

    return test
