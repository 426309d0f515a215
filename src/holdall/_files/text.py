"""Viewing and editing a text file in its own encoding, as a model's tools need to."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from holdall._arguments import At, StoredPath, path_of
from holdall._errors import Conflict, InvalidRequest, LimitExceeded
from holdall._files.encodings import LONGEST_CHARACTER, EditableText, decoded, encoding_of, with_plain_endings
from holdall._files.reading import AsyncReading, without_link
from holdall._files.writing import AsyncWriting
from holdall_service.protocol.errors import Code
from holdall_service.protocol.files import Entry
from holdall_service.protocol.limits import MIB

# The text is held in memory, and a model often chooses the file.
_LARGEST_BYTES = 64 * MIB
# An attempt fails only because another writer's succeeded.
_EDIT_ATTEMPTS = 50
# Most lines are shorter, so this much before a part reaches back to the start of one.
_LEAD_BYTES = 4096


class View(NamedTuple):
    """Some or all of a file's text. Unless `stop` is the file's size, it is the next part's `start`."""

    entry: Entry
    text: str
    stop: int


class Replaced(NamedTuple):
    """The version that an edit made, and in how many places it replaced the text."""

    entry: Entry
    replacements: int


class AsyncText(AsyncReading, AsyncWriting):
    """A base of `AsyncFiles`."""

    async def view(
        self, path: StoredPath, at: At | None = None, *, start: int = 0, size: int | None = None
    ) -> View:
        """A file's text, or that of `size` bytes from `start`. Up to 64 MiB at a time."""
        if start < 0 or (size is not None and size < LONGEST_CHARACTER):
            raise InvalidRequest(f"start must be at least 0, and size at least {LONGEST_CHARACTER}.")
        entry = await self._file(path, at, inline=True)
        if start > entry.size:
            raise InvalidRequest(f"'{entry.path}' has only {entry.size:,} bytes.")
        stop = min(entry.size, start + (size or entry.size))
        if stop - start > _LARGEST_BYTES:
            raise LimitExceeded(
                f"'{entry.path}' is over {_LARGEST_BYTES // MIB} MiB. Search it, or read a part."
            )
        first = max(0, start - start % LONGEST_CHARACTER - _LEAD_BYTES)
        data = await self._bytes(entry, first, stop)
        encoding = encoding_of(entry, await self._bytes(entry, 0, LONGEST_CHARACTER) if first else data)
        before, data = data[: start - first], data[start - first :]
        found = await asyncio.to_thread(decoded, data, entry, encoding, start=start, before=before)
        return View(without_link(entry), found.text, found.stop)

    async def edit(
        self, path: StoredPath, old: str, new: str, *, replace_all: bool = False, node_id: str | None = None
    ) -> Replaced:
        """Replaces a text that occurs once, and keeps the file's encoding and line endings.

        If another writer gets in first, the edit is applied again to what they wrote.
        """
        if not (isinstance(old, str) and isinstance(new, str)) or "\0" in new:
            raise InvalidRequest("The old and the new text must be text: a str, with no NUL character.")
        if not old:
            raise InvalidRequest("The text to replace is empty.")
        for _ in range(_EDIT_ATTEMPTS):
            entry, data = await self.load(path, largest=_LARGEST_BYTES)
            edited, count = await asyncio.to_thread(_edited, data, entry, old, new, replace_all)
            try:
                written = await self.write(
                    entry.path, edited, entry.version, mime_type=_declared(entry, edited), node_id=node_id
                )
                return Replaced(written, count)
            except Conflict as error:
                if error.code != Code.VERSION_CONFLICT:
                    raise
        detail = f"Others keep changing '{path_of(path)}', so this edit was not made. Try again."
        raise Conflict(detail, code=Code.VERSION_CONFLICT.value)


def _declared(entry: Entry, data: bytes) -> str | None:
    """A write that declares no type gets that of its name. An entry does not show a declared UTF-8."""
    charset = entry.charset
    with suppress(UnicodeError):
        data.decode()
        charset = charset or "utf-8"
    return f"{entry.mime_type}; charset={charset}" if charset else entry.mime_type


def _edited(data: bytes, entry: Entry, old: str, new: str, replace_all: bool) -> tuple[bytes, int]:
    text, old = EditableText(data, entry), with_plain_endings(old)
    if not (count := text.plain.count(old)):
        raise InvalidRequest(f"The text to replace is not in '{entry.path}'.", code="text_not_found")
    # `count` would miss two that overlap.
    if not replace_all and text.plain.find(old) != text.plain.rfind(old):
        raise InvalidRequest(
            f"The text to replace is in '{entry.path}' {max(count, 2)} times. Include more of its context.",
            code="text_not_unique",
        )
    return text.replaced(old, with_plain_endings(new)), count
