import json

import pytest

from holdall.cli import main


@pytest.fixture
def cli(environment, capsys):
    """Runs a command that must succeed in silence but for its output, which is decoded if it is JSON."""

    def run(*args):
        status = main(args)
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out) if "--json" in args else out

    return run
