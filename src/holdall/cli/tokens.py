"""`holdall token`."""

from typing import Annotated

import typer

import holdall
from holdall.cli.output import print_json, say
from holdall.cli.parameters import AsJson

app = typer.Typer()


@app.command()
def token(
    session: Annotated[str | None, typer.Option(help="The one session it reaches. Default: all.")] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(help="read (the default), upload, message, workspace or admin. Repeat, or use commas."),
    ] = None,
    ttl: Annotated[int, typer.Option(metavar="SECONDS", help="How long it lasts.")] = 3600,
    as_json: AsJson = False,
) -> None:
    """Make a token for a browser or a sandbox."""
    words = " ".join(scope or ["read"]).replace(",", " ")
    with holdall.Holdall() as client:
        made = client.create_token(session_id=session, scope=words, ttl_seconds=ttl)
    if as_json:
        print_json(made)
    else:
        say(made.token)
