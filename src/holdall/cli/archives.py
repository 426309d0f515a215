"""`holdall archive`."""

from functools import partial
from typing import Annotated

import typer

from holdall.cli.connection import open_session
from holdall.cli.output import progress_bar
from holdall.cli.parameters import AsJson, At, Force, Output, SessionId
from holdall.cli.saving import save

app = typer.Typer()

_STEPS = 1000


@app.command()
def archive(
    session_id: SessionId,
    output: Output = None,
    ext: Annotated[list[str] | None, typer.Option(help="Only these extensions.")] = None,
    mime: Annotated[list[str] | None, typer.Option(help="Only these types or prefixes.")] = None,
    prefix: Annotated[str, typer.Option(help="Only paths that start like this.")] = "",
    at: At = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Download a session as one zip. Run it again to resume."""
    types, extensions = mime or [], ext or []
    with open_session(session_id) as session:
        with progress_bar("Building", in_bytes=False) as progress:
            if progress:
                session.archive(
                    include_ext=extensions,
                    include_mime=types,
                    prefix=prefix,
                    at=at,
                    on_build=lambda done: progress(int(done * _STEPS), _STEPS),
                )
        download = partial(
            session.download_archive, include_ext=extensions, include_mime=types, prefix=prefix, at=at
        )
        save(download, output, force=force, as_json=as_json)
