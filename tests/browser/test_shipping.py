"""What people install and run: the npm package's types, the wheel, `dev --demo` and the SaaS example."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from holdall_service import __version__
from tests.browser.pages import LIBRARY, ROOT, npm_package, run_program
from tests.support.standins import free_port, require_program

NOTES = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"one\ntwo\n"}


@contextmanager
def running(*command, cwd, **environment):
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == ""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """`holdall dev --demo` from an unpacked wheel: its folder, the workbench's URL and an allowed port."""
    folder, port = tmp_path_factory.mktemp("demo"), free_port()
    uv = Path(sys.executable).with_name("uv")
    run_program(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    options = ["--demo", "--port", "0", "--allow-origin", f"http://localhost:{port}"]
    with running(
        sys.executable, "-m", "holdall", "dev", *options, cwd=folder, PYTHONPATH=str(folder / "installed")
    ) as process:
        url = next(line.split()[1] for line in process.stdout if line.startswith("Workbench:"))
        yield folder, url, port
    assert process.returncode == 0


def test_the_demo_answers_in_its_own_session_and_in_a_new_one(demo, workbench, page):
    page.goto(demo[1])
    for session_id in ("playground", "another"):
        if session_id == "another":
            workbench.button("New session").click()
            page.get_by_label("Session id").fill(session_id)
            page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(session_id)
        workbench.pick("Attach files", NOTES)
        expect(workbench.draft).to_contain_text("notes.txt")
        workbench.message.press("Enter")
        expect(workbench.history).to_contain_text("agent wrote 2 files")
        expect(page.locator('[data-role="assistant"]')).to_contain_text("I read 1 file(s)")
        workbench.row("files.csv").click()
        expect(workbench.dialog.get_by_role("cell")).to_have_text(["notes.txt", "text/plain", "8", "2"])
        page.keyboard.press("Escape")


@pytest.fixture(scope="module")
def example(demo):
    example = demo[0] / "examples/saas"
    shutil.copytree(ROOT / "examples/saas", example, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copytree(LIBRARY, demo[0] / LIBRARY.relative_to(ROOT))
    run_program("npm", "install", "--offline", "--no-audit", cwd=example)
    return example


def test_the_saas_example_starts_in_its_own_folder_as_npm_start_does(demo, example, page):
    with running(require_program("node"), "server.js", cwd=example, PORT=str(demo[2])):
        page.goto(f"http://localhost:{demo[2]}")
        expect(page.get_by_role("button", name="Send")).to_be_enabled()


@pytest.mark.usefixtures("example")
def test_the_saas_example_runs_as_its_readme_says(demo, page):
    folder, _, port = demo
    with running(require_program("node"), "examples/saas/server.js", cwd=folder, PORT=str(port)):
        page.goto(f"http://localhost:{port}")
        page.get_by_label("Message").fill("Count the lines")
        page.get_by_label("Files").set_input_files(NOTES)
        page.get_by_role("button", name="Send").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="report.md").click()
        assert "notes.txt" in Path(download.value.path()).read_text()


def type_check(source, project):
    (project / "package.json").write_text('{"type": "module"}')
    run_program("npm", "install", "--offline", "--no-audit", "--install-links", LIBRARY, cwd=project)
    (project / "node_modules/@uppy").symlink_to(npm_package("@uppy"))
    (project / "app.ts").write_text(source)
    options = ["--noEmit", "--strict", "--target", "esnext", "--module", "nodenext"]
    options += ["--noUncheckedSideEffectImports", "false"]  # A bundler takes the style sheets.
    run_program(npm_package("typescript-7/bin/tsc"), *options, "app.ts", cwd=project)


def test_the_guides_samples_pass_a_strict_type_check(tmp_path):
    samples = re.findall(r"```js\n(.*?)```", (ROOT / "docs/browser.md").read_text(), re.DOTALL)
    around = """
        declare const input: HTMLInputElement, zone: HTMLElement, bar: HTMLProgressElement, file: File;
        declare function draw(files: unknown): void;
        // @ts-expect-error: a file at a path has no name of its own
        (await session.upload(file, { path: "a" }).done).name;"""
    type_check("\n".join([*samples, around]), tmp_path)


def test_fields_that_the_service_always_sends_are_not_optional(tmp_path):
    models = """Limits Config SessionInfo Attachment Written Version MessageAttachment Message Archive
        PathEvent MessageSentEvent ArchiveEvent SessionEvent ReplyEvent ErasureEvent Entry Edited Match
        Checkpoint HistoryItem Difference Pruned Share Token""".split()  # noqa: SIM905
    source = """
        import type * as lib from "@holdall/browser";
        const settings: lib.NewSession[] = [{}, { limits: { file_bytes: 1 } }];
        const ready = (archive: lib.Archive): [number, string] => [archive.size, archive.url];
        const flags = (event: lib.ArtifactEvent): boolean[] => [event.purged, event.executable];
        const change = (event: lib.LogEvent): lib.ChangeType | null =>
            event.type === "artifact" || event.type === "link" ? event.change_type : null;
        const fields = (error: lib.HoldallError): [string | null, number | null] => [error.limit, error.item];
    """
    source += "".join(f"(sent: lib.{name}): Required<lib.{name}> => sent;\n" for name in models)
    type_check(source, tmp_path)


def test_the_package_has_the_services_version():
    assert json.loads((LIBRARY / "package.json").read_text())["version"] == __version__


@pytest.mark.parametrize(
    ("module", "before", "after", "generated"),
    [
        ("events.py", "archive_sequence: int", "archive_sequence: str", "archive_sequence: string;"),
        ("limits.py", "PART_BYTES = 8 * MIB", "PART_BYTES = 5 * MIB", "PART_BYTES = 5242880;"),
    ],
)
def test_a_change_in_the_service_fails_the_check_until_the_files_are_generated_again(
    tmp_path, module, before, after, generated
):
    def wire_types(*options):
        command = ["bash", tmp_path / ".ci/wire-types", *options]
        environment = os.environ | {"PYTHON": sys.executable}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    npm_package("openapi-typescript")
    for folder in (".ci", "functions"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "build").symlink_to(ROOT / "build")
    source = tmp_path / "functions/holdall_service/protocol" / module
    source.write_text(source.read_text().replace(before, after))
    stale = wire_types()
    assert (stale.returncode, generated in stale.stdout) == (1, True), stale.stderr
    assert [wire_types("--write").returncode, wire_types().returncode] == [0, 0]
