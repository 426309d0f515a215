"""Running a scenario once for each way in which each of its AWS calls can go wrong.

A scenario is a generator. It prepares and yields, acts under the fault, and may yield again to check more
once the sweeper has been.

A scenario with many points gets a kill after each write, and a seeded sample of the other faults.
HOLDALL_ALL_FAULTS=1 tries them all.
"""

import os
import random
import traceback
from collections import Counter
from contextlib import closing

import pytest

from tests.faults.injection import Strike, Survey, intercepting, killed_after

_FAILURES_SHOWN = 4
_MOST_POINTS = 45
_ALL_FAULTS = bool(os.environ.get("HOLDALL_ALL_FAULTS"))


def run(world, scenario, intercept):
    with world.trial(), closing(scenario(world)) as steps:
        next(steps)
        world.stack.deliver_queues()
        for mirror in world.mirrors:
            if mirror.files and mirror.state != "deleted":
                mirror.take_listing()
        with intercepting(world.stack, intercept):
            next(steps, None)
        world.check()
        next(steps, None)


def _chosen(points):
    if _ALL_FAULTS:
        return points
    points = sorted(points, key=str)
    random.Random(0).shuffle(points)
    points.sort(key=lambda point: point.fault is not killed_after)
    return points[:_MOST_POINTS]


def survives_every_fault(world, scenario, *, only_in=""):
    run(world, scenario, survey := Survey())
    points = _chosen([point for point in survey.points if point.label.startswith(only_in)])
    struck, failures = Counter(), []
    for point in points:
        try:
            run(world, scenario, strike := Strike.at(point))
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


def under_every_fault(scenario):
    """Makes a test of the scenario."""

    def test(world, no_broadcasts):
        survives_every_fault(world, scenario)

    return test
