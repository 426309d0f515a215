import logging
import time

import pytest

from holdall.cli import main


def test_grep_prints_the_lines_of_every_page(session, cli, adjust):
    first = session.files.write("src/a.py", b"\tTODO: \x1b[2J\nno\ntodo\n")
    session.files.write("src/b.md", b"TODO")
    session.files.write("c.py", b"TODO")
    adjust(search_seconds=0)
    assert cli("grep", session.id, "TODO", "src") == "src/a.py:1:\tTODO: _[2J\nsrc/b.md:1:TODO\n"
    matches = cli("grep", session.id, "todo", "-i", "-g", "*.py", "-m", "2", "--json")
    assert [(each["path"], each["line_number"]) for each in matches] == [("c.py", 1), ("src/a.py", 1)]
    assert main(["grep", session.id, "TODO", "-g", "*.md", "--at", str(first.sequence)]) == 1


def test_share_gives_a_link_whose_ticket_is_in_no_log(session, cli, tenant, stack, caplog):
    session.files.write("site/index.html", b"one")
    session.checkpoint("first")
    session.files.write("site/index.html", b"two")
    with caplog.at_level(logging.DEBUG):
        live = cli("share", session.id, "site/").strip()
        pinned = cli("share", session.id, "site", "--at", "first", "--ttl", "600", "--json")
        assert (tenant.bare.get(live).text, tenant.bare.get(pinned["url"]).text) == ("two", "one")
    assert pinned["expires_at"] == pytest.approx(time.time() + 600, abs=60)
    logged = caplog.text + (stack.data_dir / "service.log").read_text()
    assert "Shared a folder" in logged
    assert live.rpartition(".")[2].removesuffix("/") not in logged
