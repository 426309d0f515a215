"""Which files and folders stay out of a workspace."""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from holdall._errors import InvalidRequest, LocalFileError, local_file
from holdall_service.protocol.paths import STATE_FOLDER

IGNORE_FILE = ".holdallignore"
VIRTUAL_ENVIRONMENT = "a virtual environment"

_SECRETS, _GIT = "may hold secrets", "Git's own data"
_BY_NAME = {"__pycache__": "Python's cache", ".git": _GIT, "node_modules": "installed packages"}
_ENV_FILE = re.compile(
    r"(?!.*[.-](?:example|sample|template)$)(?:\.env(?:rc|[._~-].*)?|.*\.env)$", re.IGNORECASE
)
# What a `!` pattern must spell out to let these through. `!.git*` is meant for `.gitignore`.
_SPELLED_OUT = {_SECRETS: re.compile(r"\.env[^/]*/?\s*$", re.IGNORECASE), _GIT: re.compile(r"\.git/?\s*$")}


class Rules:
    """The defaults, then these lines, then `exclude`, then `include`. The last that matches wins."""

    def __init__(
        self, lines: Iterable[str] = (), *, include: Iterable[str], exclude: Iterable[str] = ()
    ) -> None:
        self._lines = [each for each in (*lines, *exclude, *(f"!{each}" for each in include)) if each]
        self._patterns = None
        if self._lines:
            from pathspec import GitIgnoreSpec

            try:
                self._patterns = GitIgnoreSpec.from_lines(self._lines)
            except ValueError as error:
                raise InvalidRequest(f"{IGNORE_FILE} or an option has a bad pattern: {error}") from None

    def reason_to_skip(self, path: str, name: str, is_folder: bool) -> str | None:
        if name == STATE_FOLDER:
            return "Holdall's own state"
        if self._patterns and self._patterns.match_file(path + "/" * is_folder):
            return f"matches {IGNORE_FILE} or an exclude option"
        reason = _SECRETS if "env" in name.lower() and _ENV_FILE.match(name) else _BY_NAME.get(name)
        return None if reason is None or self.asks_for(path, is_folder=is_folder, despite=reason) else reason

    def asks_for(self, path: str, *, is_folder: bool, despite: str = _GIT) -> bool:
        """Whether a `!` pattern singles this path out. `!src/` must not let `src/.env` through."""
        if not self._patterns:
            return False
        folder, slash, _ = path.rpartition("/")
        itself, any_other = (
            self._patterns.check_file(each + "/" * is_folder)
            for each in (path, f"{folder}{slash}any other name")
        )
        if itself.include is not False or itself.index in (None, any_other.index):
            return False
        return despite not in _SPELLED_OUT or bool(_SPELLED_OUT[despite].search(self._lines[itself.index]))


def lines_in(root: Path) -> list[str]:
    path = root / IGNORE_FILE
    with local_file("read", path):
        data = path.read_bytes() if path.is_file() else b""
    try:
        return _lines(data)
    except UnicodeDecodeError:
        # Patterns that silently matched nothing would publish what they were meant to keep.
        raise LocalFileError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def lets_secrets_through(ignore_file: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        negations = [line for line in _lines(ignore_file) if line.startswith("!")]
        return any(
            each.search(line) and not _is_template(line)
            for each in _SPELLED_OUT.values()
            for line in negations
        )
    return False


def _is_template(line: str) -> bool:
    return line.rstrip().endswith((".example", ".sample", ".template"))


def _lines(data: bytes) -> list[str]:
    # Windows PowerShell writes UTF-16.
    return data.decode(
        "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    ).splitlines()
