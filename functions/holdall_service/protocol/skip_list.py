"""Loads `skip_list.toml`, with its globs and named parts turned into plain regular expressions."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TypedDict

_LAYOUT = re.compile(r"(\[[^]]*\])|\s+")
_PART = re.compile(r"<(\w+)>")


class KeyFile(TypedDict):
    starts: str
    holds: list[str]


class SkipList(TypedDict):
    """Plain data, since the workbench gets it as JSON.

    The secrets' expressions expect a path in lower case, with a slash before it.
    """

    environment_markers: list[str]
    made_by_tools: dict[str, str]
    secret_globs: list[str]
    secret_file: str
    secret_folder: str
    conflict_mark: str
    backup_endings: list[str]
    copy_marks: str
    template: str
    key_marker: str
    keys_in_text: list[str]
    key_start_bytes: int
    key_files: list[KeyFile]


@cache
def skip_list() -> SkipList:
    listed = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    secrets, in_text, key_files = listed["secrets"], listed["keys_in_text"], listed["key_files"]
    files = secrets["files_or_folders"] + secrets["files"]
    conflict, backups = secrets["conflict_mark"], secrets["backup_endings"]
    return SkipList(
        environment_markers=listed["environment_markers"],
        made_by_tools=listed["made_by_tools"],
        secret_globs=files,
        secret_file=_path_ending_in(files),
        secret_folder=_path_ending_in(secrets["files_or_folders"]),
        conflict_mark=conflict,
        backup_endings=backups,
        # Terraform puts a time before its `.backup`.
        copy_marks=rf"{re.escape(conflict)}[0-9a-f]+|(?:\.[0-9]+)?(?:{'|'.join(map(re.escape, backups))})$",
        template=secrets["template"],
        key_marker=in_text["marker"],
        keys_in_text=[_expanded(each, in_text["parts"]) for each in in_text["patterns"]],
        key_start_bytes=key_files["start_bytes"],
        key_files=[
            KeyFile(starts=_expanded(each["starts"], key_files["parts"]), holds=each.get("holds", []))
            for each in key_files["formats"]
        ],
    )


def _path_ending_in(globs: Iterable[str]) -> str:
    choices = "|".join(re.escape(glob).replace(r"\*", "[^/]*") for glob in globs)
    return f"/(?:{choices})$"


def _expanded(pattern: str, parts: Mapping[str, str]) -> str:
    return _PART.sub(lambda part: _expanded(parts[part[1]], parts), _LAYOUT.sub(r"\1", pattern))
