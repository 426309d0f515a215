"""Run by `.ci/release` on the Python of a plain install, in an empty folder.

Its argument is a virtual environment that has `holdall[local]`, which serves the plain install's client.
"""

import json
import re
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx

import holdall


def plain_holdall(*arguments):
    return subprocess.run([Path(sys.prefix, "bin/holdall"), *arguments], capture_output=True, text=True)


def check_the_plain_install():
    assert Path(holdall.__file__).is_relative_to(sys.prefix), holdall.__file__
    assert [name for name in ("boto3", "botocore", "fastapi", "moto") if find_spec(name)] == []
    for command, extra in (("dev", "local"), ("deploy", "deploy")):
        refused = plain_holdall(command)
        assert (refused.returncode, f"[{extra}]" in refused.stderr) == (1, True), refused.stderr


@contextmanager
def local_mode(environment):
    command = [Path(environment, "bin/holdall"), "dev", "--port=0", "--no-open"]
    # It prints a link with its token.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not Path(".holdall/dev.json").exists():
                assert process.poll() is None, "holdall dev exited"
                time.sleep(0.1)
            yield json.loads(Path(".holdall/dev.json").read_text())["url"]
        finally:
            process.terminate()


def check_the_main_job():
    with holdall.Holdall(cache_dir="cache") as client:
        session = client.create_session()
        spec = session.upload(b"# Plan\n", name="spec.md")
        session.send("Do this", attachments=[spec])
        assert "spec.md" in str(session.prompt("work"))
        with session.workspace("work").step("runner"):
            Path("work/result.csv").write_text("a,b\n")
        assert [event.file_name for event in session.events()] == ["spec.md", "result.csv"]
        with zipfile.ZipFile(session.download_archive("all.zip")) as archive:
            assert archive.read(f"session_{session.id}/code_workspace/result.csv") == b"a,b\n"
    examined = plain_holdall("doctor")
    assert examined.returncode == 0, examined.stdout + examined.stderr


def check_the_workbench(url):
    with httpx.Client(trust_env=False, follow_redirects=True) as http:
        page = http.get(f"{url}/").raise_for_status()
        assert page.headers["Content-Type"].startswith("text/html")
        scripts = re.findall(r'<script[^>]+src="([^"]+)"', page.text)
        assert scripts, "the page loads no script"
        for script in scripts:
            assert "javascript" in http.get(page.url.join(script)).raise_for_status().headers["Content-Type"]


if __name__ == "__main__":
    check_the_plain_install()
    with local_mode(sys.argv[1]) as url:
        check_the_main_job()
        check_the_workbench(url)
    print("The plain client, local mode and the workbench all work.")
