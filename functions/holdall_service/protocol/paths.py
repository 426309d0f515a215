"""Rules for a path within a workspace."""

import re
from collections.abc import Iterable, Set

from holdall_service.protocol.names import MANIFEST, NAME_LENGTH, UPLOADS_FOLDER, name_on_disk, printable

STATE_FOLDER = ".holdall"
PATH_BYTES = 1024
PATH_DEPTH = 64
# The mode of a folder that has no entry of its own.
FOLDER_MODE = 0o755

# Windows takes a backslash for a separator too.
_LEAVES_THE_FOLDER = re.compile(r"^[/\\]|^[A-Za-z]:[/\\]|(?:^|[/\\])\.\.(?:[/\\]|$)")
# Up to 20 names of up to 50 plain characters, none of which begins with a dot. That is within every limit.
_PLAINLY_SAFE = re.compile(r"(?:[\w-][\w. -]{0,49}/){0,19}[\w-][\w. -]{0,49}", re.ASCII)


def normalized(path: str) -> str:
    """Without empty and `.` parts. The workspace's top is the empty path."""
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def unsafe_because(path: str) -> str | None:
    """Why no folder could safely hold a file at this path."""
    # Nearly every path is of this kind, and a push checks thousands on each side.
    if _PLAINLY_SAFE.fullmatch(path):
        return None
    if printable(path) != path:
        return "it has control or text-direction characters, or is not UTF-8"
    if _LEAVES_THE_FOLDER.search(path):
        return "it leads outside the workspace"
    parts = path.encode().split(b"/")
    if b"" in parts or b"." in parts:
        return "it has an empty or '.' part"
    if len(parts) > PATH_DEPTH or sum(map(len, parts)) + len(parts) - 1 > PATH_BYTES:
        return f"it is more than {PATH_BYTES} bytes long or {PATH_DEPTH} levels deep"
    if max(map(len, parts)) > NAME_LENGTH:
        return f"a name in it is more than {NAME_LENGTH} bytes long"
    if parts[0].lower() == STATE_FOLDER.encode():
        return f"{STATE_FOLDER} is reserved for the workspace's own state"
    return None


def unwritable_because(path: str, *, is_folder: bool = False) -> str | None:
    """Why no workspace change can name this path, whatever the session holds."""
    if f"{path}/".startswith(f"{MANIFEST}/") or (path == UPLOADS_FOLDER and not is_folder):
        return f"{MANIFEST} is reserved for an archive's list of files"
    return unsafe_because(path)


def unsafe_link_because(path: str, target: str) -> str | None:
    """Why a symbolic link at this path, alone or with other links, could lead out of the workspace.

    A target may go up through the link's own folders, which are never links, and then only down. A `..`
    after a name would go up from wherever that name leads.
    """
    if not target or printable(target) != target or "\\" in target or len(target.encode()) > PATH_BYTES:
        return f"its target is empty, is over {PATH_BYTES} bytes, or has a backslash or control characters"
    steps = [step for step in target.split("/") if step not in ("", ".")]
    folders, ups = path.split("/")[:-1], steps.count("..")
    if re.match("/|[A-Za-z]:/", target) or ups > len(folders):
        return "it leads outside the workspace"
    if ".." in steps[ups:]:
        return "its target has '..' after a name"
    reached = "/".join(folders[: len(folders) - ups] + steps[ups:])
    return unsafe_because(reached) if reached else None


def conflict_path(path: str, *, clash: str, mark: str) -> str:
    """A conflict copy's path. `clash` is `path` itself, or the file that is where `path` needs a folder."""
    folder, slash, name = clash.rpartition("/")
    suffix = f".conflict-{mark}"
    beside = folder + slash + name_on_disk(name, mark=suffix) + path.removeprefix(clash)
    fits = len(beside.encode()) <= PATH_BYTES
    return beside if fits else name_on_disk(path.rpartition("/")[2], mark=suffix)


def folders_of(path: str) -> list[str]:
    """`a/b/c.txt` lies in `a/b` and `a`."""
    folders = []
    while path := path.rpartition("/")[0]:
        folders.append(path)
    return folders


def all_folders_of(paths: Iterable[str]) -> set[str]:
    return {
        each for parent in {path.rpartition("/")[0] for path in paths} for each in folders_of(f"{parent}/")
    }


def is_in(path: str, folder: str) -> bool:
    """Whether the path is the folder, or lies in it. Everything lies in the top, whose path is empty."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def is_within(path: str, others: Set[str]) -> bool:
    """Whether the path is one of the others, or lies in one."""
    return bool(others) and not others.isdisjoint([path, *folders_of(path)])
