"""The tools that the MCP server offers to a model."""

import base64
from collections.abc import Iterable
from typing import ClassVar

from mcp import types
from pydantic import BaseModel, ConfigDict, Field

from holdall import AsyncFiles, Entry, InvalidRequest

WHOLE_FILE_BYTES = 2**20
_RESULT_BYTES = 30_000
_MOST_ENTRIES, _MOST_MATCHES = 1000, 100
_IMAGES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_NODE = "mcp"


class Tool(BaseModel):
    """A tool's docstring and fields are what the model is told."""

    model_config = ConfigDict(extra="forbid")
    name: ClassVar[str]

    async def run(self, files: AsyncFiles) -> str | types.ImageContent:
        raise NotImplementedError


class _List(Tool):
    """List a folder. Files have their size in bytes, and folders end in /. Uploads are in attachments/."""

    name = "list_files"
    folder: str = ""
    recursive: bool = False
    page: str | None = Field(None, description="From the last line of the result before.")

    async def run(self, files: AsyncFiles) -> str:
        limit = _MOST_ENTRIES
        while True:
            found = await files.list_page(self.folder, self.recursive, limit=limit, page=self.page)
            if (limit := len(lines := _those_that_fit(map(_described, found.entries)))) == len(found.entries):
                more = [f"[There are more. Continue with page={found.next_page}]"] if found.next_page else []
                return "\n".join(lines + more) or "[No entries.]"


class _Read(Tool):
    """Read text, or view an image. The first line, in brackets, is not part of the file."""

    name = "read_file"
    path: str
    offset: int = Field(0, ge=0, description="The byte to start at.")

    async def run(self, files: AsyncFiles) -> str | types.ImageContent:
        try:
            entry, text, stop = await files.view(self.path, start=self.offset, size=_RESULT_BYTES)
        except InvalidRequest as error:
            if (
                error.code != "not_text"
                or (await files.stat(self.path, follow=True)).mime_type not in _IMAGES
            ):
                raise
            entry, image = await files.load(self.path, largest=WHOLE_FILE_BYTES)
            return types.ImageContent(data=base64.b64encode(image).decode(), mime_type=entry.mime_type or "")
        more = f" Continue with offset={stop}." if stop < entry.size else ""
        return f"[Version {entry.version}, {entry.size} bytes.{more}]\n{text}"


class _Search(Tool):
    """Find the lines that hold a literal text, as path:number:line."""

    name = "search_files"
    text: str
    folder: str = Field("", description="A folder or one file.")
    glob: str | None = Field(None, description="Only such files, like *.py or src/**/*.ts.")
    ignore_case: bool = False

    async def run(self, files: AsyncFiles) -> str:
        found = await files.search(
            self.text, self.folder, self.glob, ignore_case=self.ignore_case, limit=_MOST_MATCHES + 1
        )
        lines = _those_that_fit(
            f"{each.path}:{each.line_number}:{each.line}" for each in found[:_MOST_MATCHES]
        )
        if len(lines) < len(found):
            lines.append("[More lines match. Narrow the text, the folder or the glob.]")
        return "\n".join(lines) or "[No matches.]"


class _Write(Tool):
    """Create or replace a text file, with the folders above it."""

    name = "write_file"
    path: str
    text: str
    if_version: int | None = Field(
        None, description="Fail unless it is at this version. 0: unless it is new."
    )

    async def run(self, files: AsyncFiles) -> str:
        return _stored(await files.write(self.path, self.text.encode(), self.if_version, node_id=_NODE))


class _Edit(Tool):
    """Replace a text that occurs exactly once in a file. Other writers' changes are kept."""

    name = "edit_file"
    path: str
    old_text: str = Field(min_length=1)
    new_text: str

    async def run(self, files: AsyncFiles) -> str:
        return _stored((await files.edit(self.path, self.old_text, self.new_text, node_id=_NODE)).entry)


class _Move(Tool):
    """Move or rename a file or a folder. It never replaces a file."""

    name = "move_file"
    path: str
    new_path: str

    async def run(self, files: AsyncFiles) -> str:
        edited = await files.move(self.path, self.new_path, overwrite=False, node_id=_NODE)
        return _edited("Moved", edited.conflicts)


class _Delete(Tool):
    """Delete a file or a folder. The session's history keeps it."""

    name = "delete_file"
    path: str
    recursive: bool = Field(False, description="Needed for a folder that is not empty.")

    async def run(self, files: AsyncFiles) -> str:
        edited = await files.delete(self.path, recursive=self.recursive, node_id=_NODE)
        return _edited("Deleted", edited.conflicts)


READING: tuple[type[Tool], ...] = (_List, _Read, _Search)
WRITING: tuple[type[Tool], ...] = (_Write, _Edit, _Move, _Delete)


def _those_that_fit(lines: Iterable[str]) -> list[str]:
    kept, room = [], _RESULT_BYTES
    for line in lines:
        if (room := room - len(line.encode()) - 1) < 0:
            break
        kept.append(line)
    return kept


def _described(entry: Entry) -> str:
    return entry.path + {"file": f"\t{entry.size}", "folder": "/", "link": f" -> {entry.target}"}[entry.type]


def _stored(entry: Entry) -> str:
    return f"Stored {entry.path}: version {entry.version}, {entry.size} bytes."


def _edited(verb: str, conflicts: list[str]) -> str:
    if not conflicts:
        return f"{verb}."
    return "\n".join(
        [f"{verb}, but for {len(conflicts)} paths that another writer changed:", *_those_that_fit(conflicts)]
    )
