"""`holdall share`."""

from typing import Annotated

import typer

from holdall.cli.connection import open_session
from holdall.cli.output import print_json, say
from holdall.cli.parameters import AsJson, At, SessionId

app = typer.Typer()


@app.command()
def share(
    session_id: SessionId,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A folder in the session. The top is `.`.")],
    at: At = None,
    ttl: Annotated[
        int | None, typer.Option(metavar="SECONDS", help="How long it lasts. Default: 3600.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a link under which a folder is served as a site."""
    with open_session(session_id) as session:
        shared = session.share(folder, at, ttl)
    if as_json:
        print_json(shared)
    else:
        say(shared.url)
