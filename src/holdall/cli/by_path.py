"""`holdall cat`, `write`, `mkdir`, `mv`, `copy` and `trash`."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

import holdall
from holdall._errors import NotFound
from holdall.cli.connection import open_session
from holdall.cli.edits import print_edit
from holdall.cli.output import as_text, print_json, say, say_text
from holdall.cli.parameters import AsJson, At, Node, SessionId
from holdall.cli.saving import save

app = typer.Typer()

StoredPath = Annotated[str, typer.Argument(metavar="PATH", help="A path in the session.")]
Old = Annotated[str, typer.Argument(metavar="OLD", help="A file, a link or a folder in the session.")]
New = Annotated[str, typer.Argument(metavar="NEW", help="Its new path, or a folder to put it in.")]
NoClobber = Annotated[bool, typer.Option("--no-clobber", "-n", help="Fail rather than replace a file.")]


@app.command()
def cat(session_id: SessionId, path: StoredPath, at: At = None) -> None:
    """Print a file. A pipe gets its exact bytes, and a terminal only text."""
    with open_session(session_id) as session:
        if not sys.stdout.isatty():
            save(partial(session.files.download, path, at=at), "-", force=False, as_json=False)
        elif (text := as_text(session.files.read(path, at))) is None:
            raise typer.BadParameter(f"{path} is not text. Pipe it, or use `holdall get`.")
        else:
            say_text(text)


@app.command()
def write(
    session_id: SessionId,
    path: StoredPath,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A local file, or - for standard input.")] = "-",
    if_version: Annotated[
        int | None, typer.Option(metavar="N", help="Only if PATH is at this version. 0: only if it is free.")
    ] = None,
    mime: Annotated[str | None, typer.Option(help="Its type, where the bytes and name say none.")] = None,
    node: Node = None,
    as_json: AsJson = False,
) -> None:
    """Write a local file or standard input to a path."""
    source = sys.stdin.buffer if file == "-" else Path(file)
    if path.endswith("/"):
        raise typer.BadParameter("give the file's own path, not its folder.", param_hint="PATH")
    with open_session(session_id) as session:
        entry = session.files.write(path, source, if_version, mime_type=mime, node_id=node)
    print_json(entry) if as_json else say(f"{entry.path}  version {entry.version}")


@app.command()
def mkdir(session_id: SessionId, path: StoredPath, node: Node = None, as_json: AsJson = False) -> None:
    """Make a folder, and those above it."""
    with open_session(session_id) as session:
        entry = session.files.mkdir(path, node_id=node)
    if as_json:
        print_json(entry)


@app.command()
def mv(
    session_id: SessionId,
    old: Old,
    new: New,
    no_clobber: NoClobber = False,
    node: Node = None,
    as_json: AsJson = False,
) -> None:
    """Move or rename a file or a folder."""
    with open_session(session_id) as session:
        new = _new_path(session, old, new)
        edited = session.files.move(old, new, overwrite=not no_clobber, node_id=node)
    print_edit(session_id, edited, paths=[old, new], as_json=as_json)


@app.command()
def copy(
    session_id: SessionId,
    old: Old,
    new: New,
    no_clobber: NoClobber = False,
    node: Node = None,
    as_json: AsJson = False,
) -> None:
    """Copy a file or a folder within a session."""
    with open_session(session_id) as session:
        new = _new_path(session, old, new)
        edited = session.files.copy(old, new, overwrite=not no_clobber, node_id=node)
    print_edit(session_id, edited, paths=[new], as_json=as_json)


@app.command()
def trash(
    session_id: SessionId,
    path: StoredPath,
    recursive: Annotated[
        bool, typer.Option("--recursive", "-r", help="Allow a folder that is not empty.")
    ] = False,
    node: Node = None,
    as_json: AsJson = False,
) -> None:
    """Delete a file or a folder, so that `restore` can undo it."""
    with open_session(session_id) as session:
        edited = session.files.delete(path, recursive=recursive, node_id=node)
    print_edit(session_id, edited, paths=[path], as_json=as_json)


def _new_path(session: holdall.Session, old: str, new: str) -> str:
    """As in a shell, a folder receives what is moved to it. A final slash names one that may be new."""
    is_folder = new.endswith("/")
    with suppress(NotFound):
        if (entry := session.files.stat(new, follow=True)).type == "folder":
            is_folder, new = True, entry.path
    return str(PurePosixPath(new, PurePosixPath(old).name)) if is_folder else new
