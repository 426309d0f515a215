"""`holdall dev`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode, urlsplit

import typer

from holdall._errors import HoldallError
from holdall.cli.parameters import origins
from holdall_service.protocol.names import printable

if TYPE_CHECKING:
    from holdall_infra.local import Deliver, LocalStack

app = typer.Typer()

_DEFAULT_DATA_DIR = Path(".holdall")
_DEMO_HINT = "Start with --demo to have an example agent answer your messages."
_NEXT_STEPS = """\
  {holdall} session create demo
  {holdall} upload demo README.md
  {holdall} ls demo
  {holdall} events demo --follow
  {holdall} archive demo

Ctrl-C stops the service."""


@app.command()
def dev(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The API's port. 0 takes a free one.")] = 8787,
    data_dir: Annotated[Path, typer.Option(help="Where dev.json and the data go.")] = _DEFAULT_DATA_DIR,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(help="A page that may call it, such as http://localhost:3000. Repeatable."),
    ] = None,
    events_to: Annotated[
        str | None, typer.Option(metavar="URL", help="Post each EventBridge event there, as JSON.")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")] = False,
    demo: Annotated[
        bool, typer.Option("--demo", help="Run the example agent, which answers each message with files.")
    ] = False,
) -> None:
    """Run the whole service on this machine, without AWS."""
    allowed = origins(allow_origin, option="--allow-origin")
    if events_to is not None:
        _require_url(events_to)

    def announce(stack: "LocalStack") -> None:
        fragment = {"token": stack.token}
        if demo:
            from holdall.cli.demo import first_session

            fragment["session"] = first_session(stack)
        workbench = f"{stack.url}/#{urlencode(fragment)}"
        print(_welcome(stack.url, workbench, data_dir, demo=demo), flush=True)
        if sys.stdout.isatty() and not no_open:
            typer.launch(workbench)

    try:
        from holdall_infra.local import LocalModeError, serve

        targets = _event_targets(events_to, demo=demo)
        try:
            serve(data_dir, port=port, origins=allowed, event_targets=targets, on_ready=announce)
        except LocalModeError as error:
            raise HoldallError(str(error)) from error
    except ModuleNotFoundError as error:
        raise HoldallError(
            f"Local mode needs {error.name}. In Holdall's folder: pip install '.[local]'"
        ) from error


def _require_url(url: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise typer.BadParameter("give a URL, such as http://127.0.0.1:8788.", param_hint="--events-to")


def _event_targets(url: str | None, *, demo: bool) -> dict[str, Callable[["LocalStack"], "Deliver"]]:
    from holdall_infra.local import posting_to

    targets: dict[str, Callable[[LocalStack], Deliver]] = {}
    if demo:
        from holdall.cli.demo import agent_on

        targets["the example agent"] = agent_on
    if url:
        targets["the URL in --events-to"] = lambda _: posting_to(url)
    return targets


def _welcome(url: str, workbench: str, data_dir: Path, *, demo: bool) -> str:
    if data_dir.resolve() == _DEFAULT_DATA_DIR.resolve():
        where = "Try this in another terminal, in this folder:"
    else:
        where = f"Set HOLDALL_URL and HOLDALL_TOKEN from {printable(str(data_dir / 'dev.json'))}, then try:"
    steps = _NEXT_STEPS.format(holdall=_own_command())
    agent = "The example agent is listening: send it a message with a file." if demo else _DEMO_HINT
    return (
        f"Holdall is running at {url} (API reference: {url}/docs)\n\n"
        f"Workbench: {workbench}\n{agent}\n\n{where}\n\n{steps}"
    )


def _own_command() -> str:
    """After `make dev` the command is in a virtual environment that is not on PATH."""
    import shlex
    import shutil

    script = Path(sys.argv[0])
    if script.stem != "holdall":
        return shlex.join([sys.executable, "-m", "holdall"])
    on_path = shutil.which("holdall")
    return "holdall" if on_path and script.samefile(on_path) else shlex.quote(sys.argv[0])
