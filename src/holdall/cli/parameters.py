"""Arguments and options that several commands take."""

import sys
from collections.abc import Collection
from typing import Annotated

import typer

from holdall_service.protocol.origins import origins_in

SessionId = Annotated[str, typer.Argument(metavar="SESSION", help="A session's id.", show_default=False)]
IdOrPath = Annotated[str, typer.Argument(metavar="ID|PATH", help="A file's id or its path.")]
AttachmentIds = Annotated[list[str], typer.Argument(metavar="ID...", help="Files' ids, as `ls` shows them.")]
Node = Annotated[str | None, typer.Option("--node", metavar="ID", help="The node that the events name.")]
POINT_HELP = "A point in history: a number from `log`, or a checkpoint's name."
At = Annotated[str | None, typer.Option("--at", metavar="POINT", help=f"{POINT_HELP} Default: now.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="PATH", help="A file to replace, a folder, or - for stdout."),
]
Force = Annotated[
    bool, typer.Option("--force", "-f", help="Overwrite a file of the same name in the folder.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even on a terminal.")]


def confirm(question: str, *, yes: bool) -> None:
    """Asks only at a terminal. A script goes ahead without being asked."""
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True, err=True)


def named_numbers(given: list[str] | None, names: Collection[str]) -> dict[str, int]:
    try:
        numbers = {name: int(number) for name, number in (each.split("=") for each in given or [])}
    except ValueError:
        raise typer.BadParameter("write it like NAME=1000.", param_hint="--limit") from None
    if not numbers.keys() <= set(names):
        raise typer.BadParameter(f"the names are {', '.join(names)}.", param_hint="--limit")
    return numbers


def origins(given: list[str] | None, *, option: str) -> list[str]:
    try:
        return origins_in(",".join(given or []))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None
