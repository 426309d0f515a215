"""Printing what a restore, a move, a copy or a deletion did, and how to undo it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

import holdall
from holdall.cli.output import complain, print_json, print_paths, say


def print_edit(session_id: str, edited: holdall.Edited, *, paths: Sequence[str], as_json: bool) -> None:
    """The undo names the edit's own `paths`, so that it leaves later work elsewhere alone."""
    if as_json:
        print_json(edited)
        return
    for verb in ("created", "updated", "deleted"):
        print_paths(verb, getattr(edited, verb))
    for path in edited.conflicts:
        complain(f"conflict at {path}: someone else changed it meanwhile, and their version stays")
    if edited.created or edited.updated or edited.deleted:
        arguments = [session_id, str(edited.previous), *paths]
        end_of_options = ["--"] if any(each.startswith("-") for each in arguments) else []
        say(f"To undo: holdall restore {shlex.join([*end_of_options, *arguments])}")
    else:
        say("Nothing was changed.")
