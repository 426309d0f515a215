"""A shared folder, as a browser runs it."""

import json
import random
from pathlib import Path

from playwright.sync_api import expect

from tests.support.tenants import MIB, ok, written

SAMPLES = Path(__file__).parents[1] / "content" / "samples"
PAGE = """<!doctype html><link rel="stylesheet" href="css/site.css"><h1>Café</h1><img src="picture.png">
<video src="clip.webm" muted></video><script src="classic.js"></script>
<script type="module" src="js/bundle.js"></script><output></output>"""
BUNDLE = """import { word } from "./chunk.js";
const denied = (attempt) => { try { attempt(); return false; } catch { return true; } };
const json = async (...request) => (await fetch(...request)).json();
const video = document.querySelector("video");
await video.play();
await document.querySelector("img").decode();
document.querySelector("output").textContent = JSON.stringify({
  word, classic, origin,
  small: await json("data.json?v=2", { headers: { "Content-Type": "application/json" } }),
  large: (await json("large.json")).length,
  missing: (await fetch("missing.json")).status,
  denied: [denied(() => localStorage), denied(() => document.cookie)],
  api: await fetch("/api/config").then(() => "read", () => "blocked"),
});
"""


def test_a_shared_page_runs_with_its_files_and_no_origin_alone_or_in_the_owners_frame(page, site, session):
    files = {
        "index.html": PAGE.encode(),
        "css/site.css": b"@import 'colour.css';",
        "css/colour.css": b"h1 { color: rgb(1, 2, 3) }",
        "classic.js": b"var classic = true;",
        "js/chunk.js": "export const word = 'naïve';".encode(),
        "data.json": b"[1]",
        "picture.png": (SAMPLES / "picture.png").read_bytes(),
    }
    large = {
        "js/bundle.js": f"{BUNDLE}// {random.Random(0).randbytes(MIB).hex()}{' ' * 5 * MIB}".encode(),
        "large.json": json.dumps("x" * 10 * MIB).encode(),
        "clip.webm": (SAMPLES / "clip.webm").read_bytes() + bytes(10 * MIB),
    }
    session.change(*(written(f"dist/{path}", data) for path, data in files.items()))
    for path, data in large.items():
        source = f"attachments/{session.upload('file', data)['attachment_id']}/file"
        ok(
            session.http.post(
                f"{session.path}/workspace/copy", json={"source": source, "path": f"dist/{path}"}
            )
        )
    url = ok(session.http.post(f"{session.path}/shares", json={"folder": "dist"}), 201)["url"]
    requests = []
    page.on("requestfinished", lambda request: requests.append(request))

    def check(shown):
        expect(shown.locator("output")).not_to_be_empty()
        assert json.loads(shown.locator("output").inner_text()) == {
            "word": "naïve",
            "classic": True,
            "origin": "null",
            "small": [1],
            "large": 10 * MIB,
            "missing": 404,
            "denied": [True, True],
            "api": "blocked",
        }
        expect(shown.get_by_text("Café")).to_have_css("color", "rgb(1, 2, 3)")

    page.goto(url.removesuffix("/"))
    check(page)
    page.goto(site[1])
    page.set_content(f'<iframe src="{url}"></iframe>')
    check(page.frame_locator("iframe"))
    assert len(requests) > len(files)
    assert not any("/api/sites/" in each.all_headers().get("referer", "") for each in requests)
