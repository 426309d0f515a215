"""What a product would pay in a month at list prices, from the counted requests of one typical session."""

from benchmarks import actions
from benchmarks.harness.files import write_random, write_sources
from benchmarks.harness.registry import benchmark
from benchmarks.harness.results import Result
from benchmarks.harness.rig import Rig

SESSIONS_A_MONTH = (1000, 100_000, 10_000_000)
_TURNS, _FILES_A_TURN = 5, 20
_SWEEPS_A_MONTH = 730 * 60
# USD in us-east-1, first tier.
_GB_MONTH, _GB_OUT, _BUS_EVENT, _FRAME, _SOCKET_MINUTE = 0.023, 0.09, 1e-6, 1e-6, 0.25e-6
_SOCKET_MINUTES = 30


@benchmark
def monthly_cost(rig: Rig) -> Result:
    """A session has 3 uploads of 1 MB and 5 turns that write 20 files each. It is zipped and kept a month."""
    sources = sorted(write_sources(rig.scratch / "sources", _TURNS * _FILES_A_TURN).rglob("*.py"))
    uploads = [write_random(rig.scratch / "uploads" / f"{number}.bin", 1_000_000) for number in range(3)]
    session = rig.new_session()
    turns = [sources[turn::_TURNS] for turn in range(_TURNS)]
    run = rig.holdall(session, actions.converse, uploads, turns, rig.scratch / "work")
    sweep = rig.idle_sweep()
    to_clients = sum(each.received for each in run.exchanges if each.side == "client")
    commits = sum(each.function == "BroadcastFunction" for each in run.invocations)
    each_session = {
        "requests": run.estimated_usd + commits * (_BUS_EVENT + _FRAME) + _SOCKET_MINUTES * _SOCKET_MINUTE,
        "storage": (session.info().bytes + run.value) / 1e9 * _GB_MONTH,
        "transfer": to_clients / 1e9 * _GB_OUT,
    }
    figures = {"sweeper_usd": sweep.estimated_usd * _SWEEPS_A_MONTH}
    for sessions in SESSIONS_A_MONTH:
        figures |= {f"{name}_usd_for_{sessions}": cost * sessions for name, cost in each_session.items()}
    return Result(run=run, peers=[sweep], figures=figures, goals=[])
