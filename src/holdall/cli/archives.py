"""`holdall archive`."""

import typer

from holdall.cli.connection import open_session
from holdall.cli.parameters import AsJson, Force, Output, SessionId
from holdall.cli.saving import save

app = typer.Typer()


@app.command()
def archive(
    session_id: SessionId, output: Output = None, force: Force = False, as_json: AsJson = False
) -> None:
    """Download a whole session as one zip."""
    with open_session(session_id) as session:
        save(session.download_archive, output, force=force, as_json=as_json)
