"""`holdall send`, `messages`, `erase-message` and `prompt`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import holdall
from holdall.cli.connection import open_session
from holdall.cli.output import print_json, progress_bar, readable_time, say
from holdall.cli.parameters import AsJson, SessionId, Yes, confirm, named_numbers
from holdall_service.protocol.sizes import readable_size

app = typer.Typer()


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"


class RoleFilter(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    ALL = "all"


class Format(StrEnum):
    CHAT = "openai-chat"
    RESPONSES = "openai-responses"
    ANTHROPIC = "anthropic"
    BEDROCK = "bedrock-converse"
    BLOCKS = "blocks"


@app.command()
def send(
    session_id: SessionId,
    text: Annotated[str, typer.Argument(help="May be left out if something is attached.")] = "",
    file: Annotated[
        list[Path] | None, typer.Option("--file", "-f", help="Upload and attach. Repeatable.")
    ] = None,
    attach: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Attach a stored file. Repeatable.")
    ] = None,
    role: Annotated[Role, typer.Option(help="Who says it.")] = Role.USER,
    reply_to: Annotated[
        str | None, typer.Option(metavar="ID", help="With --role assistant: the message that this answers.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message, and print its id."""
    with open_session(session_id) as session:
        with progress_bar("Uploading") as progress:
            uploaded = session.upload_many(
                [holdall.File(each, purpose="message") for each in file or []], progress=progress
            )
        sent = session.send(
            text, role=role.value, attachments=[*(attach or []), *uploaded], reply_to=reply_to
        )
    print_json(sent) if as_json else say(sent.message_id)


@app.command()
def messages(
    session_id: SessionId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    role: Annotated[
        RoleFilter, typer.Option(help="Whose messages. `all` is the conversation.")
    ] = RoleFilter.USER,
    as_json: AsJson = False,
) -> None:
    """Print a session's messages, oldest first."""
    with open_session(session_id) as session:
        for message in session.messages(role=role.value, follow=follow):
            if as_json:
                print_json(message)
                continue
            say(f"{readable_time(message.created_at)}  {message.message_id}  {message.role}")
            _say_lines("(erased)" if message.erased else message.text, indent="  ")
            for each in message.attachments:
                say("  + (removed)" if each.removed else f"  + {each.name} ({readable_size(each.size)})")


@app.command()
def erase_message(
    session_id: SessionId, message_id: Annotated[str, typer.Argument(metavar="ID")], yes: Yes = False
) -> None:
    """Erase a message's text and citations for good, in the session's forks too."""
    with open_session(session_id) as session:
        confirm(f"Erase that message from {session.id} and its forks?", yes=yes)
        session.erase_message(message_id)


@app.command()
def prompt(
    session_id: SessionId,
    folder: Annotated[Path, typer.Option("--dir", help="The workspace, where cited files are put.")] = Path(),
    message: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Default: the latest that fit. Repeatable.")
    ] = None,
    form: Annotated[Format, typer.Option("--format")] = Format.CHAT,
    vision: Annotated[
        bool | None, typer.Option(help="Give images as parts too. Default: HOLDALL_VISION.")
    ] = None,
    documents: Annotated[bool, typer.Option("--documents", help="Give PDFs as parts too.")] = False,
    root: Annotated[
        str | None, typer.Option(help="Where the agent sees the workspace, if elsewhere.")
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="NAME=N", help="A provider's limit, such as images=20.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch the files that messages cite, and print the messages as a model's input."""
    from holdall_service.protocol.projections import ModelLimits

    with open_session(session_id) as session:
        turns = session.prompt(
            folder,
            messages=message,
            format=form.value,
            vision=vision,
            documents=documents,
            root=root,
            limits=named_numbers(limit, ModelLimits.model_fields),
        )
    # Image and document parts have no form for a terminal.
    if as_json or any("text" not in part for turn in turns for part in _parts(turn)):
        print_json(turns)
        return
    has_replies = any(turn["role"] == "assistant" for turn in turns)
    texts = [
        (f"{turn['role']}:\n" if has_replies else "") + "\n\n".join(part["text"] for part in _parts(turn))
        for turn in turns
    ]
    _say_lines("\n\n".join(texts))


def _parts(turn: dict[str, Any]) -> list[dict[str, Any]]:
    content = turn["content"]
    return [{"text": content}] if isinstance(content, str) else list(content)


def _say_lines(text: str, *, indent: str = "") -> None:
    for line in text.splitlines():
        say(indent + line.expandtabs())
