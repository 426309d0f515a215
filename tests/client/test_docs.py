"""The manual's samples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from typer.main import get_command

import holdall
from holdall.cli import app
from tests.client.folders import fill
from tests.support.samples import PNG
from tests.support.standins import require_program

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("python", "cli", "workspaces", "history", "messages", "archives", "api")
    ),
]
# These set the machine up, never end, or need AWS or another program.
NOT_RUN = re.compile(r"^(make|\.|aws|git|cd|pip|pg_dump|holdall (dev|deploy|doctor))\b|^\. |--follow|jq|^  ")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def files_that_samples_name():
    names = ["README.md", "spec.md", "report.log", "report.pdf", "data/a.csv", "work/analyse.py"]
    fill(".", dict.fromkeys(names, b"# text\n") | dict.fromkeys(["a.png", "b.png"], PNG))


@pytest.mark.parametrize(
    "sample", [each for page in PAGES for each in blocks(page, "python")], ids=lambda each: each[:30]
)
def test_a_python_sample_runs(environment, sample):
    with holdall.Holdall() as client:
        session, done = client.create_session(), threading.Event()

        def keep_uploading():
            while "follow=True" in sample and not done.wait(0.1):
                session.upload("a.png")

        uploader = threading.Thread(target=keep_uploading)
        uploader.start()
        try:
            exec(sample, {"session": session})
        finally:
            done.set()
            uploader.join()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
@pytest.mark.slow
def test_a_pages_commands_run(environment, tenant, page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if not NOT_RUN.search(line)]
    script = "\n".join(lines)
    assert "holdall" in script
    if "curl" in script:
        require_program("curl")
    if "session create" not in script:
        tenant.session(session_id="demo")
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def test_each_option_is_documented_beside_its_command():
    lines = (ROOT / "docs/cli.md").read_text().splitlines()
    missing = []
    for name, command in commands(get_command(app)):
        text = " ".join(line for line in lines if re.search(rf"`{name}[ `]", line))
        named = {"--json", *re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text)}
        options = [each.opts for each in command.params if each.opts[0].startswith("-")]
        missing += [f"{name} {names[0]}" for names in options if named.isdisjoint(names)] if text else [name]
    assert missing == []


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
