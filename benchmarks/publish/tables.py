"""Which figures the docs show, and their tables in Markdown."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.families.costs import SESSIONS_A_MONTH

Entries = dict[str, dict[str, Any]]
_HEADLINE = {
    "agent_session": "An agent's whole session: 41 saves, 2 undos, 2 restores",
    "push": "Push 5,000 source files, 50 MB",
    "pull": "Pull them",
    "push_ten_changes": "Push 10 changed files",
    "large_database/changed": "Push a 200 MB database after a small change",
    "zip_small": "Zip the 5,000 files",
}
# A name after a slash is one of that benchmark's `others`.
_COMPARED = {
    "agent_session": "An agent's whole session: 41 saves, 2 undos, 2 restores",
    "push": "Push 5,000 source files, 50 MB †",
    "pull": "Pull them †",
    "push_unchanged": "Push them again, unchanged †",
    "push_ten_changes": "Push them again, with 10 files changed †",
    "undo": "Restore a step that changed 10 of them, and pull that †",
    "fork": "Fork them †",
    "many_by_path": "Write them by path, in one call †",
    "many_by_path/fetched": "Download them by path, in one call †",
    "long_history": "List, pull and zip 500 files after 50,000 versions",
    "photo_set": "Push 100 photos of 1.5 to 5 MB",
    "large_log": "Push a log of 200 MB",
    "large_log/changed": "Push it again, with 1 MB appended †",
    "large_log/restored": "Pull that log",
    "large_database": "Push a SQLite database of 200 MB",
    "large_database/changed": "Push it again, with 20 rows updated †",
    "large_database/restored": "Pull that database",
    "upload_small": "Upload 200 files of 1 to 20 KB in one call †",
    "upload_separately": "Upload them in 200 calls, from 32 threads †",
    "upload_large": "Upload 1 GiB, until it is verified and `ready`",
    "upload_again": "Upload the same file again ‡",
    "zip_small": "Zip the 5,000 source files",
    "zip_large": "Zip 10 files of 100 MiB",
    "zip_fanout": "Zip many files of 2 to 8 MB, on slowed links",
}
# Work with no peer: its benchmark, and the name of the figure if it is not the benchmark's own time.
_ALONE = {
    "Push 50,000 source files, 500 MB": ("push_tenfold", None),
    "`meta` of one file, in a session of 50,000 small files": ("every_call", "meta at 50000"),
    "`read` of one file, in that session": ("every_call", "read at 50000"),
    "`files.list` of one folder, in that session": ("every_call", "files.list at 50000"),
    "An unchanged `pull` of that session": ("every_call", "unchanged pull at 50000"),
    "A `step` that writes one file, in that session": ("every_call", "step at 50000"),
    "`listing` of that session": ("every_call", "listing at 50000"),
    "All `events` of that session": ("every_call", "all events at 50000"),
    "`pull` of that session": ("every_call", "pull at 50000"),
    "`archive` of that session": ("every_call", "archive at 50000"),
    "Repeat a `prompt` of 50 turns with 20 photos †": ("projection", None),
    "From a change to its WebSocket frame, in local mode, 95th percentile": ("live_events", None),
    "Import the API function and answer its first request": ("cold_start", None),
    "Start `holdall dev`": ("command_start", "local_mode_seconds"),
}


class Comparison(NamedTuple):
    work: str
    seconds: float
    peer: str
    peer_seconds: float


def comparisons(entries: Entries, works: dict[str, str] = _COMPARED) -> list[Comparison]:
    found = []
    for name, work in works.items():
        benchmark, _, other = name.partition("/")
        entry = entries[benchmark]["others"][other] if other else entries[benchmark]
        found.append(Comparison(work, entry["seconds"], _program(entry), entry["peer_seconds"]))
    return found


def headline_table(entries: Entries) -> str:
    rows = [_cells(each)[:3] for each in comparisons(entries, _HEADLINE)]
    return _markdown(["Work", "Holdall", "Best peer"], rows)


def times_table(entries: Entries) -> str:
    rows = [_cells(each) for each in comparisons(entries)]
    for work, (name, figure) in _ALONE.items():
        seconds = entries[name]["figures"][figure] if figure else entries[name]["seconds"]
        rows.append([work, f"{seconds:.2f} s", "", ""])
    table = _markdown(["Work", "Holdall", "Best peer", "Holdall's time ÷ the peer's"], rows)
    run = entries["push"]["run"]
    return f"{table}\n\nMeasured on {run['cores']} cores, with Python {run['python']}."


def cost_table(entries: Entries) -> str:
    figures, rows = entries["monthly_cost"]["figures"], []
    for sessions in SESSIONS_A_MONTH:
        costs = [figures[f"{part}_usd_for_{sessions}"] for part in ("requests", "storage", "transfer")]
        costs[0] += figures["sweeper_usd"]
        rows.append([f"{sessions:,}", *map(_dollars, [*costs, sum(costs)])])
    return _markdown(["Sessions a month", "Requests and compute", "Storage", "Transfer out", "In all"], rows)


def _program(entry: dict[str, Any]) -> str:
    """The peer's label without its settings, which follow a comma or start with `--`."""
    return re.split(r",| --", entry["peer"])[0]


def _cells(each: Comparison) -> list[str]:
    ratio = each.seconds / each.peer_seconds
    return [each.work, f"{each.seconds:.2f} s", f"{each.peer} {each.peer_seconds:.2f} s", f"{ratio:.2f}"]


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount < 10 else f"${amount:,.0f}"


def _markdown(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in [heads, *rows])
    return "\n".join([head, "|---" * len(heads) + "|", *body])
