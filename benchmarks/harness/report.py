"""The results as a table, and as JSON."""

import json
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_CAVEAT = "Measured on stand-ins, not on AWS. Costs are estimates from counted requests, at list prices."


def merge_into(path: Path, name: str, entry: dict[str, Any] | None) -> None:
    """Keeps the other benchmarks' entries. None removes this one's, so a failure leaves no old time."""
    entries = (json.loads(path.read_text()) if path.exists() else {}) | {name: entry}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps({name: each for name, each in entries.items() if each}, indent=2) + "\n")
    draft.replace(path)


def print_table(entries: dict[str, dict[str, Any]]) -> None:
    table = Table("Benchmark", "Measure", "Holdall", "Peer or goal", box=box.SIMPLE_HEAD, caption=_CAVEAT)
    for name, entry in entries.items():
        for number, row in enumerate(_rows(entry)):
            table.add_row("" if number else name, *row)
        table.add_section()
    console = Console(markup=False, highlight=False)
    console.print(table) if console.is_terminal else Console(markup=False, width=140).print(table)


def _rows(entry: dict[str, Any]) -> list[tuple[str, ...]]:
    requests, peak = entry["requests"], entry["client_peak_bytes"]
    return [
        ("seconds", f"{entry['seconds']:.2f}", f"{entry['peer_seconds']:.2f} ({entry['peer']})"),
        *(
            ("seconds, another peer", "", f"{seconds:.2f} ({peer})")
            for peer, seconds in entry["peers_tried"].items()
            if peer != entry["peer"]
        ),
        *((name.replace("_", " "), f"{value:g}") for name, value in entry["figures"].items()),
        ("API requests", str(requests["api"])),
        ("S3 requests", _listed(requests["s3"]), _listed(entry["peer_requests"])),
        ("DynamoDB requests", _listed(requests["dynamodb"])),
        ("MB through Lambda", f"{entry['lambda_bytes'] / 1e6:,.2f}"),
        ("write units, busiest key", str(entry["busiest_key_write_units"])),
        ("client's peak MB", f"{peak / 1e6:.0f}" if peak else ""),
        ("USD, estimated", f"{entry['estimated_usd']:.6f}", f"{entry['peer_estimated_usd']:.6f}"),
        *(
            (
                f"goal: {goal['what']}",
                f"{goal['measured']:g}",
                f"at most {goal['at_most']:g}: {'met' if goal['met'] else 'MISSED'}",
            )
            for goal in entry["goals"]
        ),
    ]


def _listed(counts: dict[str, int]) -> str:
    return "\n".join(f"{count} {operation}" for operation, count in counts.items()) or "0"
