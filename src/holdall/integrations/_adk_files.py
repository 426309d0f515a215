"""How one of ADK's artifacts is stored.

It is one file, so one purge erases all of its versions. The file holds the part's text or bytes. Its metadata
holds ADK's version number and a record of the rest, unless the record has to precede the bytes.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from google.adk.artifacts import artifact_util
from google.adk.artifacts.base_artifact_service import ArtifactVersion
from google.adk.errors.input_validation_error import InputValidationError
from google.genai.types import Part
from pydantic_core import to_jsonable_python

from holdall import Conflict, Entry, NotFound, Session, Version

USER = "user:"
_FOLDER = "artifacts"
# A file's metadata may have 4 KiB, and the version number needs some.
_RECORD_BYTES = 4000


class ArtifactFile:
    """One artifact's versions. Every method blocks."""

    def __init__(
        self, session: Session, name: str, *, app_name: str, user_id: str, session_id: str | None
    ) -> None:
        self.session = session
        self.path = _path(name.removeprefix(USER))
        self._name = name
        self._app_name, self._user_id, self._session_id = app_name, user_id, session_id

    def save(self, part: Part, custom_metadata: dict[str, Any]) -> int:
        data, placement = _packed(self._name, part, custom_metadata)
        # The record has the exact type. The service gets only what is fit for a header.
        plain_type = re.match(r"[\w.+-]{1,100}/[\w.+-]{1,100}", _mime_type(part) or "", re.ASCII)
        while True:
            latest = self._latest_or_new_session()
            number = _number(latest) + 1 if latest else 0
            try:
                self.session.files.write(
                    self.path,
                    data,
                    if_version=latest.version if latest else 0,
                    mime_type=plain_type[0] if plain_type else None,
                    # The number also makes equal bytes a new version.
                    metadata={"adk_version": number, **placement},
                )
            except Conflict as error:
                # Another process saved or deleted the artifact meanwhile.
                if error.code not in ("version_conflict", "upload_expired"):
                    raise
            else:
                return number

    def load(self, number: int | None) -> Part | None:
        with _unless_absent():
            if number is None:
                entry, data = self.session.files.load(self.path)
            elif version := self._versions().get(number):
                entry, data = self.session.files.load(self.path, version.sequence)
            else:
                return None
            if _number(entry) >= 0:
                start = (entry.metadata or {}).get("adk_record_bytes")
                return _unpacked(_record(self.session, self.path, entry), data[start:])
        return None

    def describe(self, number: int | None) -> ArtifactVersion | None:
        with _unless_absent():
            found = self.session.files.stat(self.path) if number is None else self._versions().get(number)
            if found and _number(found) >= 0:
                return self._described(found)
        return None

    def describe_all(self) -> list[ArtifactVersion]:
        with _unless_absent():
            return [self._described(each) for each in self._versions().values()]
        return []

    def numbers(self) -> list[int]:
        with _unless_absent():
            return list(self._versions())
        return []

    def erase(self) -> None:
        with _unless_absent():
            self.session.purge(self.session.files.stat(self.path, deleted=True).attachment_id or "")

    def _latest_or_new_session(self) -> Entry | None:
        try:
            return self.session.files.stat(self.path)
        except NotFound as error:
            if error.code == "session_not_found":
                _create(self.session)
            elif error.code != "path_not_found":
                raise
        return None

    def _versions(self) -> dict[int, Version]:
        """By ADK's number. A change by other means than a save keeps the number, and the later one counts."""
        latest = self.session.files.stat(self.path)
        kept = {
            _number(each): each
            for each in self.session.versions(latest.attachment_id or "")
            if not each.deleted
        }
        return {number: kept[number] for number in range(_number(latest) + 1) if number in kept}

    def _described(self, entry: Entry | Version) -> ArtifactVersion:
        number, record = _number(entry), _record(self.session, self.path, entry)
        return ArtifactVersion(
            version=number,
            canonical_uri=artifact_util.get_artifact_uri(
                self._app_name, self._user_id, self._name, number, self._session_id
            ),
            custom_metadata=record["custom_metadata"],
            create_time=entry.created_at or 0,
            mime_type=_mime_type(_unpacked(record, b"")),
        )


def _create(session: Session) -> None:
    try:
        # ADK may return to a session at any time, so the stack's default must not close it.
        session.client.create_session(session.id, idle_seconds=0)
    except Conflict:
        if session.erasure().state != "kept":
            detail = f"The session {session.id} was deleted, so its ADK ids cannot store artifacts again."
            raise NotFound(detail, code="session_not_found") from None


def names_in(session: Session) -> set[str]:
    entries, names = [], set()
    with _unless_absent():
        entries = session.files.list(_FOLDER)
    for entry in entries:
        with _unless_absent():
            if _number(entry) >= 0:
                names.add(_record(session, entry.path, entry)["name"])
    return names


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except NotFound as error:
        # A 404 from something that is not the service must not pass for an absent artifact.
        if error.code not in ("session_not_found", "path_not_found", "attachment_not_found", "pruned"):
            raise


def digest(*texts: str) -> str:
    return hashlib.sha224(_encoded(json.dumps(texts, ensure_ascii=False))).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _path(name: str) -> str:
    """A plain name is kept. Any other gets its digest and a `~`, which no plain name has."""
    if not re.fullmatch(r"\w[\w. -]{0,59}", name):
        name = digest(name) + "~" + re.sub(r"[^\w.-]", "_", name[-40:])
    return f"{_FOLDER}/{name}"


def _number(entry: Entry | Version) -> int:
    """ADK's number for this version, or -1 if ADK did not save the file."""
    return int((entry.metadata or {}).get("adk_version", -1))


def _packed(name: str, part: Part, custom_metadata: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A file's bytes, and the metadata that has its record or says where that ends."""
    exclude: dict[str, Any]
    if part.inline_data and part.inline_data.data is not None:
        body, data, exclude = "inline_data", part.inline_data.data, {"inline_data": {"data"}}
    elif part.text is not None:
        body, data, exclude = "text", _encoded(part.text), {"text": True}
    else:
        body, data, exclude = None, b"", {}
    try:
        rest = part.model_dump(mode="json", exclude=exclude, exclude_none=True)
        fields = {"name": name, "body": body, "part": rest, "custom_metadata": dict(custom_metadata)}
        record = json.dumps(fields, ensure_ascii=False, default=to_jsonable_python)
    except (TypeError, ValueError) as error:
        raise InputValidationError(f"The artifact's metadata cannot be stored as JSON: {error}") from error
    if len(json.dumps(record)) <= _RECORD_BYTES and not re.search("[\ud800-\udfff]", record):
        return data, {"adk_record": record}
    header = _encoded(record + "\n")
    return header + data, {"adk_record_bytes": len(header)}


def _record(session: Session, path: str, entry: Entry | Version) -> Any:
    metadata = entry.metadata or {}
    if length := metadata.get("adk_record_bytes"):
        return json.loads(session.files.read(path, entry.sequence, stop=length))
    return json.loads(metadata["adk_record"])


def _unpacked(record: dict[str, Any], data: bytes) -> Part:
    part = Part.model_validate(record["part"])
    if record["body"] == "text":
        part.text = data.decode(errors="surrogatepass")
    elif record["body"] == "inline_data" and part.inline_data:
        part.inline_data.data = data
    return part


def _mime_type(part: Part) -> str | None:
    if part.inline_data:
        return part.inline_data.mime_type
    if part.text is not None:
        return "text/plain"
    return part.file_data.mime_type if part.file_data and not artifact_util.is_artifact_ref(part) else None
