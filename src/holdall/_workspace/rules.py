"""Which files and folders stay out of a workspace."""

from collections.abc import Iterable
from pathlib import Path

from holdall._errors import InvalidRequest, local_file

IGNORE_FILE = ".holdallignore"
VIRTUAL_ENVIRONMENT = "a virtual environment"

_BY_NAME = {
    "__pycache__": "Python's cache",
    ".git": "Git's own data",
    "node_modules": "installed packages",
    ".env": "may hold secrets",
}
_ENV_TEMPLATES = (".example", ".sample", ".template")


class Rules:
    """The defaults, then the ignore file, then `exclude`, then `include`. The last that matches wins."""

    def __init__(self, root: Path, *, include: Iterable[str], exclude: Iterable[str]) -> None:
        path = root / IGNORE_FILE
        with local_file("read", path):
            lines = (
                path.read_text("utf-8-sig", errors="surrogateescape").splitlines() if path.is_file() else []
            )
        self._patterns = None
        if lines := [*lines, *exclude, *(f"!{pattern}" for pattern in include)]:
            from pathspec import GitIgnoreSpec

            try:
                self._patterns = GitIgnoreSpec.from_lines(lines)
            except ValueError as error:
                raise InvalidRequest(f"{IGNORE_FILE} or an option has a bad pattern: {error}") from None

    def reason_to_skip(self, path: str, name: str, is_folder: bool) -> str | None:
        if self._patterns and self._patterns.match_file(path + "/" * is_folder):
            return f"matches {IGNORE_FILE} or an exclude option"
        if name.startswith(".env.") and not name.endswith(_ENV_TEMPLATES):
            name = ".env"
        reason = _BY_NAME.get(name)
        return None if reason is None or self.asks_for(path, is_folder=is_folder) else reason

    def asks_for(self, path: str, *, is_folder: bool) -> bool:
        """Whether a `!` pattern singles this path out. `!src/` must not let `src/.env` through."""
        if not self._patterns:
            return False
        folder, slash, _ = path.rpartition("/")
        itself, any_other = (
            self._patterns.check_file(each + "/" * is_folder)
            for each in (path, f"{folder}{slash}any other name")
        )
        return itself.include is False and itself.index != any_other.index
