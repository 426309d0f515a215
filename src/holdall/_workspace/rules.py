"""Which files and folders stay out of a workspace.

A pull may bring someone else's `.holdallignore`. So a `!` line in that file includes a secret only if it
names the secret explicitly (`_names_a_secret`). A pull uses the same test, in `lets_secrets_through`, to
refuse an ignore file that has such a line.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from holdall._errors import InvalidRequest, LocalFileError, local_file
from holdall._workspace.credentials import UTF16_MARKS, private_keys, secret_names
from holdall._workspace.gitignores import GitIgnores, Read
from holdall._workspace.patterns import Pattern, Patterns
from holdall_service.protocol.paths import STATE_FOLDER, folders_of
from holdall_service.protocol.skip_list import skip_list

IGNORE_FILE = ".holdallignore"
VIRTUAL_ENVIRONMENT = "a virtual environment"

_SECRETS, _GIT = "may hold secrets", "Git's own data"
_SPELLS_OUT_ENV = re.compile(r"\.env[^/]*$", re.IGNORECASE)


class Rules:
    """`.gitignore` files, the defaults, `.holdallignore`, `exclude`, `include`: each overrules those before.

    `read` gives the bytes at a path of the workspace, or None. Without it, only the options count.
    """

    def __init__(
        self,
        *,
        include: Iterable[str],
        exclude: Iterable[str] = (),
        read: Read | None = None,
        gitignore: bool = False,
    ) -> None:
        self._included = _parse(f"!{each}" for each in include)
        own = [*_parse(_ignore_file_lines(read) if read else ()), *_parse(exclude), *self._included]
        self._patterns = Patterns(own)
        self._folders_above_included = Patterns(
            folder for each in own if each.negated for folder in each.folders()
        )
        self._gitignores = GitIgnores(read) if read and gitignore else None
        self._made_by_tools = skip_list()["made_by_tools"]
        self._secret_names = secret_names()

    def reason_to_skip(self, path: str, name: str, is_folder: bool) -> str | None:
        """Judges this entry alone: the caller does not enter a folder that is skipped."""
        if name == STATE_FOLDER:
            return "Holdall's own state"
        if name.endswith(".lock") and "/.git/" in f"/{path}":
            return "Git's lock, which would stop it in another folder"
        own = self._patterns.last_match(path, name, is_folder) if self._patterns.all else None
        if own and not own.negated:
            return f"matches {IGNORE_FILE} or an exclude option"
        reason = _SECRETS if self._secret_names.match(path, is_folder) else self._made_by_tools.get(name)
        if reason:
            return None if self.asks_for(path, is_folder=is_folder, despite=reason) else reason
        if own or not (self._gitignores and self._gitignores.match(path, name, is_folder)):
            return None
        return None if self._overrules_git(path, name, is_folder) else "matches .gitignore"

    def reason_to_withhold(self, path: str, head: bytes) -> str | None:
        """Why a file is skipped for its content. `head` is its bytes, or the first MiB of them."""
        if not private_keys().found_in(head) or self._is_singled_out(path, False, self._lets_a_key_through):
            return None
        return "holds a private key"

    def asks_for(self, path: str, *, is_folder: bool, despite: str = _GIT) -> bool:
        """Whether a `!` pattern names this path explicitly enough to include it `despite` that reason.

        `!src/` must not include `src/.env`.
        """
        is_explicit = {_SECRETS: _names_a_secret, _GIT: _names_git}.get(despite, lambda _: True)
        return self._is_singled_out(path, is_folder, is_explicit)

    def _is_singled_out(self, path: str, is_folder: bool, is_explicit: Callable[[Pattern], bool]) -> bool:
        folder, slash, _ = path.rpartition("/")
        for each in reversed(self._patterns.all):
            if each.matches(path, is_folder):
                if not each.negated:
                    return False
                if is_explicit(each) and not each.matches(f"{folder}{slash}any other name", is_folder):
                    return True
        return False

    def _lets_a_key_through(self, pattern: Pattern) -> bool:
        """Only the `include` option may name any file: in a pulled file, `!notes.txt` looks harmless."""
        return _names_a_secret(pattern) or (pattern in self._included and pattern.spells_out_a_name())

    def _overrules_git(self, path: str, name: str, is_folder: bool) -> bool:
        """Whether this is inside a folder that a `!` pattern includes, or above what one includes."""
        if self._folders_above_included.last_match(path, name, is_folder):
            return True
        # A pattern that matches a folder above is a `!`, or that folder would not have been entered.
        return any(
            self._patterns.last_match(each, each.rpartition("/")[2], True) for each in folders_of(path)
        )


def lets_secrets_through(ignore_file: bytes) -> bool:
    # A file that cannot be decoded stops a push, so it publishes nothing.
    with suppress(UnicodeDecodeError):
        for line in _lines(ignore_file):
            with suppress(ValueError):
                pattern = Pattern.parse(line)
                if pattern and pattern.negated and (_names_a_secret(pattern) or _names_git(pattern)):
                    return True
    return False


def _names_a_secret(pattern: Pattern) -> bool:
    """True of `!.kube/config`, `!*.tfstate` and `!.env*`, but not of `!config` or `!*.local`."""
    glob, names = pattern.glob, secret_names()
    if _SPELLS_OUT_ENV.search(glob):
        return not names.is_template(glob)
    return names.match(glob, False)


def _names_git(pattern: Pattern) -> bool:
    """False of `!.git*`, which is meant for `.gitignore`."""
    return pattern.glob.endswith(".git")


def _parse(lines: Iterable[str]) -> list[Pattern]:
    try:
        return [pattern for line in lines if (pattern := Pattern.parse(line))]
    except ValueError as error:
        raise InvalidRequest(f"{IGNORE_FILE} or an option has a bad pattern: {error}") from None


def _ignore_file_lines(read: Read) -> list[str]:
    with local_file("read", Path(IGNORE_FILE)):
        data = read(IGNORE_FILE)
    try:
        return _lines(data or b"")
    except UnicodeDecodeError:
        # Patterns that silently matched nothing would publish what they were meant to exclude.
        raise LocalFileError(f"{IGNORE_FILE} is not UTF-8. Save it as UTF-8.") from None


def _lines(data: bytes) -> list[str]:
    # Windows PowerShell writes UTF-16. An editor hides blanks at a line's end, so they do not count.
    text = data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig")
    return [line if line.endswith("\\ ") else line.rstrip() for line in text.splitlines()]
