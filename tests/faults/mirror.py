"""A client that retries as the docs say, and keeps its own account of what was acknowledged."""

import secrets
from dataclasses import dataclass, field

from tests.faults import storage
from tests.support.tenants import HttpSession, deleted, ok, written

_TRIES = 4


def retried(tenant, method, path, *, status=200, or_gone=False, **options):
    """`or_gone`: a repeat of a removal may find that the first try did it."""
    headers = {"Idempotency-Key": secrets.token_hex()}
    for attempt in range(_TRIES):
        response = tenant.http.request(method, path, headers=headers, **options)
        if or_gone and attempt and response.status_code == 404:
            return None
        if response.status_code < 500:
            break
    return ok(response, status)


@dataclass
class File:
    name: str
    is_upload: bool
    versions: dict = field(default_factory=dict)
    """The bytes of each version that can be read."""
    version: int = 0
    is_cleaned: bool = False

    @property
    def current(self):
        return self.versions.get(self.version)


class Mirror:
    def __init__(self, world, *, clean_on_close=False, **settings):
        self.world, self.tenant, self.clean_on_close = world, world.tenant, clean_on_close
        body = {"idle_seconds": 0, "retention_days": 0, "clean_on_close": clean_on_close, **settings}
        created = retried(self.tenant, "POST", "/api/sessions", json=body, status=201)
        self.session = HttpSession(self.tenant, created["session_id"])
        self.sid = storage.head_of(self.tenant.name, self.session.id).sid
        self.state = "open"
        self.files = {}
        self.messages = []
        self.events = []
        """All but those of archives, as `promises.outline` gives them."""
        self.purged = []
        """Each name and content that has been purged. Another file may still have the same."""
        self.has_prepared = False
        self.earlier_listing = {"attachments": {}, "cursor": 0}
        world.mirrors.append(self)

    def ask(self, method, route="", **options):
        return retried(self.tenant, method, self.session.path + route, **options)

    def stored(self):
        return storage.Stored(self.tenant.name, self.session.id, self.sid)

    def take_listing(self):
        self.earlier_listing = self.session.listing()

    def form(self, name, data):
        added = retried(self.tenant, "POST", f"/api/uploads/{self.session.id}", files={"file": (name, data)})
        return self.uploaded(added["attachment_id"], name, data)

    def begin(self, name, data, **fields):
        file = {"name": name, "size": len(data), **fields}
        [upload] = self.ask("POST", "/uploads", json={"files": [file]})["uploads"]
        return upload

    def complete(self, upload):
        [upload] = self.ask("POST", "/uploads/complete", json={"upload_ids": [upload["upload_id"]]})[
            "uploads"
        ]
        return upload

    def send_bytes(self, name, data, **fields):
        upload = self.begin(name, data, **fields)
        self.session.put_all(upload, data)
        return upload

    def upload(self, name, data, **fields):
        upload = self.complete(self.send_bytes(name, data, **fields))
        assert upload["state"] in ("ready", "verifying"), upload
        return self.uploaded(upload["upload_id"], name, data)

    def cancel(self, upload):
        self.ask("DELETE", f"/uploads/{upload['upload_id']}", status=204)

    def copy(self, source, file_ids):
        body = {"from_session": source.session.id, "attachment_ids": file_ids}
        for file_id, copy in zip(file_ids, self.ask("POST", "/copies", json=body)["uploads"], strict=True):
            self.uploaded(copy["upload_id"], source.files[file_id].name, source.files[file_id].current)

    def uploaded(self, file_id, name, data):
        self.files[file_id] = File(name, is_upload=True)
        self._next_version(file_id, data)
        return file_id

    def push(self, contents, *, staged=()):
        """`contents` has bytes by path, or None to delete. The `staged` paths go by upload."""

        def change(path, data):
            if path in staged:
                upload = self.complete(self.send_bytes(path, data, purpose="workspace"))
                return {"path": path, "upload_id": upload["upload_id"]}
            return deleted(path) if data is None else written(path, data)

        body = {"changes": [change(*each) for each in contents.items()]}
        results = self.ask("POST", "/workspace/changes", json=body)["changes"]
        for result in sorted(results, key=lambda each: contents[each["path"]] is not None):
            file_id, data = result["attachment_id"], contents[result["path"]]
            file = self.files.setdefault(file_id, File(result["path"], is_upload=False))
            change_type = self._next_version(file_id, data) if file.current != data else None
            assert (result["change_type"], result["version"]) == (change_type, file.version)
        return [result["attachment_id"] for result in results]

    def push_and_lose(self, path, data):
        """A write that has not seen the path's file. That stays, and these bytes are kept and reported."""
        body = {"changes": [written(path, data, if_version=0)], "conflict_mark": "m"}
        [result] = self.ask("POST", "/workspace/changes", json=body)["changes"]
        assert result["conflict"]
        self.files[result["attachment_id"]] = File(result["kept_as"], is_upload=False)
        self._next_version(result["attachment_id"], data)

    def message(self, text, file_ids=()):
        sent = self.ask("POST", "/messages", json={"text": text, "attachments": file_ids}, status=201)
        self.messaged(sent["message_id"], text, file_ids)

    def messaged(self, message_id, text, file_ids=()):
        self.messages.append((text, [(each, self.files[each].version) for each in file_ids]))
        self.events.append(("message", message_id))

    def project(self, **body):
        self.has_prepared = True
        return self.ask("POST", "/projection", json=body)["messages"]

    def purge(self, file_id):
        self.ask("DELETE", f"/artifacts/{file_id}", status=204, or_gone=True)
        file = self.files[file_id]
        self.purged += [(file.name, data) for data in file.versions.values()]
        file.versions, file.is_cleaned, self.has_prepared = {}, False, False
        self._next_version(file_id, None)

    def request_archive(self):
        return self.ask("POST", "/archives")["archive_id"]

    def close(self):
        assert self.ask("POST", "/close")["state"] == "closed"
        self.closed()

    def closed(self):
        if self.state == "open":
            self.state = "closed"
            self.events.append(("session", "closed"))
            for file_id, file in self.files.items():
                if self.clean_on_close and file.is_upload and file.current is not None:
                    file.is_cleaned = True
                    self._next_version(file_id, None)

    def delete(self):
        self.ask("DELETE", status=202, or_gone=True)
        self.state = "deleted"

    def _next_version(self, file_id, data):
        file = self.files[file_id]
        change_type = "deleted" if data is None else "created" if file.current is None else "updated"
        file.version += 1
        if data is not None:
            file.versions[file.version] = data
        self.events.append((change_type, file_id, file.version))
        return change_type
