"""S3: moto's, one call at a time, with each object and part recorded and an S3 event for each new object."""

import json
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus, unquote, urlsplit
from xml.etree import ElementTree

from moto.s3.models import FakeMultipart, s3_backends
from moto.s3.responses import S3Response

from holdall_infra.local.calls import Call, Reply, ask_moto
from holdall_infra.local.content import Content, Extent
from holdall_infra.local.data_folder import DataFolder
from holdall_infra.template import ACCOUNT, REGION, Properties

_READ_AT_ONCE_BYTES = 8 * 1024 * 1024
_CREATING = {"PutObject", "CopyObject", "CompleteMultipartUpload"}


def keys_of(call: Call) -> list[str]:
    if call.operation == "DeleteObjects":
        return [each.text or "" for each in ElementTree.fromstring(call.body).iterfind("*/{*}Key")]
    return [key] if (key := _key_in(call.url)) else []


def _key_in(url: str) -> str:
    return unquote(urlsplit(url).path)[1:].partition("/")[2]


class LocalBucket:
    """A key's record is `{"object": extents, "uploads": {upload id: {part number: extents}}}`."""

    def __init__(
        self, name: str, declared: Properties, folder: DataFolder, *, notify: Callable[[str, str], None]
    ) -> None:
        self._name = name
        self._notifications = declared["NotificationConfiguration"]["QueueConfigurations"]
        self._folder = folder
        self._notify = notify
        self._lock = threading.Lock()
        self._files: dict[str, set[str]] = defaultdict(set)
        self._users: Counter[str] = Counter()
        self._moto: Any = s3_backends[ACCOUNT]["aws"]
        self._moto.reset()
        self._bucket: Any = self._moto.create_bucket(name, REGION)
        self._restore()

    def __call__(self, call: Call) -> Reply:
        key = _key_in(call.url)
        # Stock moto takes a body of curl's default type for a form, and stores nothing.
        headers = {name: value for name, value in call.headers.items() if name.lower() != "content-type"}
        call = call._replace(headers=headers | {"Content-Type": "binary/octet-stream"})
        with self._lock:
            reply = ask_moto(S3Response.key_dispatch if key else S3Response.bucket_dispatch, call)
            if isinstance(reply.body, Content) and len(reply.body) <= _READ_AT_ONCE_BYTES:
                # On S3 a read that has begun outlives the object's deletion.
                return reply._replace(body=b"".join(reply.body.pieces()))
            if call.method in ("GET", "HEAD") or reply.status >= 300:
                return reply
            self._record(keys_of(call))
        if call.operation in _CREATING:
            self._announce(key)
        return reply

    def _record(self, keys: list[str]) -> None:
        records = {key: self._describe(key) for key in keys}
        self._folder.write("key", records)
        for key, record in records.items():
            self._count_files(key, record)

    def _describe(self, key: str) -> dict[str, Any] | None:
        stored: Any = self._bucket.keys.get(key)
        uploads = {
            upload.id: {number: part.value.extents for number, part in upload.parts.items()}
            for upload in self._bucket.multiparts.values()
            if upload.key_name == key
        }
        return {"object": stored and stored.value.extents, "uploads": uploads} if stored or uploads else None

    def _count_files(self, key: str, record: dict[str, Any] | None) -> None:
        """Counts references to each file, and deletes one that no key uses. Copies share their source's."""
        before = self._files.pop(key, set())
        if record:
            parts = [part for upload in record["uploads"].values() for part in upload.values()]
            self._files[key] = {each[0] for extents in (record["object"] or [], *parts) for each in extents}
            self._users.update(self._files[key])
        self._users.subtract(before)
        for file in before:
            if not self._users[file]:
                del self._users[file]
                (self._folder.bytes_dir / file).unlink()

    def _restore(self) -> None:
        def content(extents: list[Any]) -> Content:
            return Content(self._folder.bytes_dir, tuple(Extent(*each) for each in extents))

        for key, record in self._folder.read("key").items():
            self._count_files(key, record)
            if record["object"] is not None:
                self._moto.put_object(self._name, key, content(record["object"]))
            for upload_id, parts in record["uploads"].items():
                upload: Any = FakeMultipart(key, {}, ACCOUNT, REGION, tags={})  # type: ignore[arg-type]
                upload.id, self._bucket.multiparts[upload_id] = upload_id, upload
                for number, extents in parts.items():
                    upload.set_part(int(number), content(extents))
        for file in self._folder.bytes_dir.iterdir():
            if re.fullmatch("[0-9a-f]{32}", file.name) and file.name not in self._users:
                file.unlink()

    def _announce(self, key: str) -> None:
        place = {"bucket": {"name": self._name}, "object": {"key": quote_plus(key, safe="/")}}
        message = json.dumps({"Records": [{"eventSource": "aws:s3", "s3": place}]})
        for each in self._notifications:
            if all(key.startswith(rule["Value"]) for rule in each["Filter"]["S3Key"]["Rules"]):
                self._notify(each["Queue"], message)
