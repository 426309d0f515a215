"""`holdall push`, `pull`, `watch` and `run`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

import holdall
from holdall.cli.child import run_child
from holdall.cli.connection import open_session
from holdall.cli.output import complain, print_json, print_paths, progress_bar
from holdall.cli.parameters import AsJson, Node, SessionId

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The workspace's folder.", show_default=False)]
Include = Annotated[
    list[str] | None, typer.Option(metavar="PATTERN", help="Take what is skipped by default. Repeatable.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Skip this too, in gitignore's syntax. Repeatable."),
]
Gitignore = Annotated[bool, typer.Option("--gitignore", help="Also skip what .gitignore files name.")]


@app.command()
def push(
    session_id: SessionId,
    folder: Folder,
    node: Node = None,
    include: Include = None,
    exclude: Exclude = None,
    gitignore: Gitignore = False,
    force: Annotated[
        bool, typer.Option("--force", "-f", help="Replace what others have changed too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Publish what was created, changed or deleted in a folder."""
    with (
        _workspace(session_id, folder, include, exclude, gitignore) as workspace,
        progress_bar("Pushing") as progress,
    ):
        pushed = workspace.push(node, force=force, progress=progress)
    _print(pushed, as_json=as_json)


@app.command()
def pull(
    session_id: SessionId,
    folder: Folder,
    force: Annotated[bool, typer.Option("--force", "-f", help="Discard local edits.")] = False,
    include: Include = None,
    as_json: AsJson = False,
) -> None:
    """Restore a session's files and uploads in a folder. Local edits stay."""
    with _workspace(session_id, folder, include, None) as workspace, progress_bar("Pulling") as progress:
        pulled = workspace.pull(force=force, progress=progress)
    _print(pulled, as_json=as_json)


@app.command()
def watch(
    session_id: SessionId,
    folder: Folder,
    node: Node = None,
    include: Include = None,
    exclude: Exclude = None,
    gitignore: Gitignore = False,
    as_json: AsJson = False,
) -> None:
    """Push a folder whenever it changes. Ctrl-C or SIGTERM pushes once more and ends."""
    import signal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reported: set[holdall.Skipped] = set()

    def show(pushed: holdall.Pushed) -> None:
        pushed.skipped = [each for each in pushed.skipped if each not in reported]
        reported.update(pushed.skipped)
        _print(pushed, as_json=as_json)

    with _workspace(session_id, folder, include, exclude, gitignore) as workspace:
        with suppress(KeyboardInterrupt):
            for pushed in workspace.watch(node):
                show(pushed)
        show(workspace.push(node))


@app.command()
def run(
    session_id: SessionId,
    folder: Folder,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    node: Annotated[str, typer.Option("--node", metavar="ID", help="The node that the events name.")] = "run",
    pull_first: Annotated[bool, typer.Option("--pull", help="Pull before running.")] = False,
    publish_on_failure: Annotated[
        bool, typer.Option("--publish-on-failure", help="Publish even if the command fails.")
    ] = False,
    include: Include = None,
    exclude: Exclude = None,
    gitignore: Gitignore = False,
) -> None:
    """Run a command in a folder, and publish what it changed. Its output and exit status are passed on."""
    with _workspace(session_id, folder, include, exclude, gitignore) as workspace:
        if pull_first:
            _print_problems(workspace.pull())
        step = workspace.step(node).__enter__()
        status = run_child(command, folder)
        if status == 0 or publish_on_failure:
            try:
                step.__exit__(None, None, None)
                _print_problems(step.pushed or holdall.Pushed())
            except holdall.HoldallError as error:
                complain(error.detail)
                status = status or 1
        elif note := step.fail():
            complain(note)
    raise typer.Exit(status)


@contextmanager
def _workspace(
    session_id: str,
    folder: Path,
    include: list[str] | None,
    exclude: list[str] | None,
    gitignore: bool = False,
) -> Iterator[holdall.Workspace]:
    with open_session(session_id) as session:
        yield session.workspace(folder, include=include or (), exclude=exclude or (), gitignore=gitignore)


def _print(report: holdall.Pushed | holdall.Pulled, *, as_json: bool) -> None:
    fields = vars(report)
    if as_json:
        records = {
            name: [each._asdict() for each in fields[name]]
            for name in ("skipped", "conflicts")
            if name in fields
        }
        print_json(fields | records)
        return
    for verb in ("created", "updated", "deleted", "written", "removed", "changed"):
        print_paths(verb, fields.get("links_and_folders" if verb == "changed" else verb, []))
    _print_problems(report)


def _print_problems(report: holdall.Pushed | holdall.Pulled) -> None:
    for path, reason in report.skipped:
        complain(f"skipped {path}: {reason}")
    for path, kept_as in report.conflicts if isinstance(report, holdall.Pushed) else ():
        outcome = f"this folder's is kept as {kept_as}" if kept_as else "this folder's change was not made"
        complain(f"conflict at {path}: someone else's version stays, and {outcome}")
