"""Rules for a path within a workspace."""

import re

from holdall_service.protocol.names import NAME_LENGTH, UPLOADS_FOLDER, printable

STATE_FOLDER = ".holdall"
PATH_BYTES = 1024
PATH_DEPTH = 64

# Windows takes a backslash for a separator too.
_LEAVES_THE_FOLDER = re.compile(r"^[/\\]|^[A-Za-z]:[/\\]|(?:^|[/\\])\.\.(?:[/\\]|$)")


def unsafe_because(path: str) -> str | None:
    """Why no folder could safely hold a file at this path."""
    if printable(path) != path:
        return "it has control characters, or is not UTF-8"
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


def unwritable_because(path: str) -> str | None:
    """Why a workspace change cannot name this path."""
    if in_uploads_folder(path):
        return f"the top-level {UPLOADS_FOLDER}/ is reserved for uploads"
    return unsafe_because(path)


def in_uploads_folder(path: str) -> bool:
    return path.partition("/")[0] == UPLOADS_FOLDER


def folders_of(path: str) -> list[str]:
    """`a/b/c.txt` lies in `a/b` and `a`."""
    folders = []
    while path := path.rpartition("/")[0]:
        folders.append(path)
    return folders
