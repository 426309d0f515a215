"""A session as the file system of a deepagents agent."""

import base64
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Protocol

from holdall import Conflict, Entry, Forbidden, InvalidRequest, NotFound, Session
from holdall.integrations._errors import require_whole

try:
    from deepagents.backends.protocol import (
        BackendProtocol,
        DeleteResult,
        EditResult,
        FileData,
        FileDownloadResponse,
        FileInfo,
        FileUploadResponse,
        GlobResult,
        GrepMatch,
        GrepResult,
        LsResult,
        ReadResult,
        WriteResult,
    )
    from deepagents.backends.utils import (
        InvalidGlobPatternError,
        _get_backend_read_file_type,
        compile_grep_include_glob,
        slice_read_response,
    )
except ImportError as error:
    raise ImportError(
        "Install Holdall's deepagents extra: pip install '.[deepagents]' in its folder."
    ) from error

# `read` holds a whole file in memory, and a model chooses the file.
_LARGEST_BYTES = 64 * 2**20
# For these, the service's search takes every file that deepagents' own matcher does.
_PLAIN_GLOB = re.compile(r"[\w.*/-]{1,256}")
_REFUSALS = (NotFound, InvalidRequest, Conflict, Forbidden)
_TRANSFER_ERRORS = {
    "path_not_found": "file_not_found",
    "invalid_path": "invalid_path",
    "forbidden": "permission_denied",
    "session_closed": "permission_denied",
    "path_conflict": "is_directory",
}


class HoldallBackend(BackendProtocol):
    """Pass it to `create_deep_agent` as `backend=`. The session's top is `/`."""

    def __init__(self, session: Session) -> None:
        if not isinstance(session, Session):
            raise TypeError(
                f"HoldallBackend takes a blocking Session, not {session!r:.100}. "
                "Pass Holdall().session(session_id), which serves ainvoke too."
            )
        self._files = session.files

    def ls(self, path: str) -> LsResult:
        with _reporting(result := LsResult()):
            entries = self._files.list(path)
            result.entries = [
                _described(each.path, (self._find(each.path) or each) if each.type == "link" else each)
                for each in entries
            ]
        return result

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        with _reporting(result := ReadResult()):
            if _get_backend_read_file_type(file_path) != "text":
                content = base64.b64encode(self._files.load(file_path, largest=_LARGEST_BYTES).data).decode()
                return ReadResult(file_data=FileData(content=content, encoding="base64"))
            text = self._files.view(file_path).text
            return slice_read_response(FileData(content=text, encoding="utf-8"), offset, limit)
        return result

    def write(self, file_path: str, content: str) -> WriteResult:
        with _reporting(result := WriteResult()):
            self._files.write(file_path, content.encode())
            result.path = file_path
        return result

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        with _reporting(result := EditResult()):
            replaced = self._files.edit(file_path, old_string, new_string, replace_all=replace_all)
            result.path, result.occurrences = file_path, replaced.replacements
        return result

    def delete(self, file_path: str) -> DeleteResult:
        with _reporting(result := DeleteResult()):
            require_whole(self._files.delete(file_path))
            result.path = file_path
        return result

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        with _reporting(result := GlobResult()):
            takes = compile_grep_include_glob(pattern)
            top = self._files.stat(path or "", follow=True).path
            result.matches = [
                _described(each.path, each)
                for each in self._files.list(top, recursive=True)
                if each.type == "file" and takes(_below(top, each.path))
            ]
        return result

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        """The service searches, so no file is downloaded."""
        with _reporting(result := GrepResult()):
            takes = compile_grep_include_glob(glob) if glob else None
            top = self._files.stat(path, follow=True).path if path else ""
            narrowing = glob if glob and _PLAIN_GLOB.fullmatch(glob) else None
            most = None if max_count is None else max(0, max_count)
            # One more than is wanted shows whether any were left out.
            limit = None if most is None else most + 1
            while True:
                found = self._files.search(pattern, top, narrowing, ignore_case=ignore_case, limit=limit)
                taken = [each for each in found if takes is None or takes(_below(top, each.path))]
                result.truncated = most is not None and len(taken) > most
                if result.truncated or limit is None or len(found) < limit:
                    break
                limit *= 10
            result.matches = [
                GrepMatch(path=f"/{each.path}", line=each.line_number, text=each.line)
                for each in taken[:most]
            ]
        return result

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        results = [FileUploadResponse(path) for path, _ in files]
        # The client would take a str for a local path, and publish that file. This refuses one.
        sources = {path: memoryview(data) for path, data in files}
        with suppress(*_REFUSALS):
            self._files.write_many(sources)
            return results
        # Each needs its own outcome. One that has been stored makes no second version.
        for result in results:
            with _reporting(result, _TRANSFER_ERRORS):
                self._files.write(result.path, sources[result.path])
        return results

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        found = self._files.read_many(paths, skip_unreadable=True)
        results = [FileDownloadResponse(path, found.get(path)) for path in paths]
        for result in (each for each in results if each.content is None):
            with _reporting(result, _TRANSFER_ERRORS):
                result.content = self._files.read(result.path)
        return results

    def _find(self, path: str) -> Entry | None:
        try:
            return self._files.stat(path, follow=True)
        except NotFound as error:
            if error.code != "path_not_found":
                raise
            return None


class _Result(Protocol):
    error: str | None


@contextmanager
def _reporting(result: _Result, codes: dict[str, str] | None = None) -> Iterator[None]:
    """Tells the model what it can act on. An outage, a bad token or a lost session ends the run."""
    try:
        yield
    except _REFUSALS as error:
        if error.code == "session_not_found":
            raise
        result.error = (codes or {}).get(error.code, error.detail)
    except (InvalidGlobPatternError, UnicodeEncodeError) as error:
        result.error = str(error)


def _below(top: str, path: str) -> str:
    return posixpath.basename(path) if path == top else path.removeprefix(f"{top}/")


def _described(path: str, entry: Entry) -> FileInfo:
    is_dir = entry.type == "folder"
    info = FileInfo(path=f"/{path}/" if is_dir else f"/{path}", is_dir=is_dir, size=entry.size)
    if entry.modified_at is not None:
        info["modified_at"] = datetime.fromtimestamp(entry.modified_at, UTC).isoformat()
    return info
