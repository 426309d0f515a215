"""A complete agent with no model: it waits for a message, reads its files, and writes a report on them.

    python examples/agent.py SESSION [DIR]

It works in DIR/SESSION, and DIR is `sessions` by default.
It needs HOLDALL_URL and HOLDALL_TOKEN (scopes `read` and `workspace`), or `holdall dev` in this folder.
"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from holdall import Holdall, Session


def work(turn: dict[str, Any], outputs: Path) -> None:
    """Your model goes here. Ask `prompt` for your provider's format, and send it the turns unchanged."""
    text, *attached = turn["content"]
    files = [each for each in attached if not each["removed"]]
    rows = [
        f"{Path(each['path']).name},{each['mime_type']},{each['size']},{lines_in(each)}" for each in files
    ]
    outputs.mkdir(parents=True, exist_ok=True)
    (outputs / "files.csv").write_text("\n".join(["name,type,bytes,lines", *rows, ""]), "utf-8")
    (outputs / "reply.md").write_text(f"# Read {len(files)} file(s)\n\n{text['text']}\n", "utf-8")


def lines_in(block: dict[str, Any]) -> int:
    return len(Path(block["path"]).read_bytes().splitlines()) if block["mime_type"].startswith("text/") else 0


def serve(session: Session, folder: Path) -> None:
    """Answers each message that has no reply yet, so it can be stopped and started at any time."""
    workspace = session.workspace(folder)
    workspace.pull()
    workspace.push("agent")
    for message in session.messages(follow=True):
        outputs = folder / "outputs" / f"message-{message.sequence}"
        if not (outputs / "reply.md").exists():
            [turn] = session.prompt(folder, messages=[message], format="blocks")
            with workspace.step("agent"):
                work(turn, outputs)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt), Holdall() as client:
        session = client.session(sys.argv[1])
        # The first push sends everything in the folder, so each session needs its own folder.
        serve(session, Path(sys.argv[2] if len(sys.argv) == 3 else "sessions", session.id))
