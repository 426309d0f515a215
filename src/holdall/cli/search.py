"""`holdall grep`."""

from typing import Annotated

import typer

from holdall.cli.connection import open_session
from holdall.cli.output import print_json, say_text
from holdall.cli.parameters import AsJson, At, SessionId

app = typer.Typer()


@app.command()
def grep(
    session_id: SessionId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Literal text, not a pattern.")],
    path: Annotated[str, typer.Argument(metavar="PATH", help="A folder or a file in the session.")] = ".",
    glob: Annotated[
        str | None, typer.Option("--glob", "-g", metavar="GLOB", help="Only such files, like '*.py'.")
    ] = None,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i", help="Match in either case.")] = False,
    limit: Annotated[int | None, typer.Option("--limit", "-m", min=1, help="Only the first N lines.")] = None,
    at: At = None,
    as_json: AsJson = False,
) -> None:
    """Print the lines that hold a text. Exits with 1 if there are none."""
    with open_session(session_id) as session:
        matches = session.files.search(text, path, glob, at=at, ignore_case=ignore_case, limit=limit)
    if as_json:
        print_json(matches)
    else:
        for match in matches:
            say_text(f"{match.path}:{match.line_number}:{match.line}")
    raise typer.Exit(0 if matches else 1)
