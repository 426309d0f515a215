"""A tenant and its sessions, driven over plain HTTP as any client would."""

import base64
import hashlib
import json
import secrets
import ssl
import time
from urllib.parse import urlencode

import httpx
import jwt
from websockets.sync.client import connect

APP_ORIGIN = "http://app.localhost:3000"
MIB = 1024 * 1024

# Loading the certificate store for each client would take longer than most tests.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def http_client(**options):
    return httpx.Client(verify=_TLS, trust_env=False, timeout=70, **options)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def written(path, data, **fields):
    return {"path": path, "content": base64.b64encode(data).decode(), **fields}


def deleted(path, **fields):
    return {"path": path, "delete": True, **fields}


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refusal(response):
    body = response.json()
    assert body["detail"]
    return response.status_code, body["code"]


def eventually(check, *, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


class Tenant:
    def __init__(self, stack):
        self.stack = stack
        self.name = f"tenant-{secrets.token_hex(6)}"
        self.http = http_client(base_url=stack.url, headers=self.headers(), follow_redirects=True)
        self.bare = http_client(base_url=stack.url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.bare.close()

    def token(self, scope="admin", session=None, ttl=3600):
        claims = {"aud": "holdall", "exp": time.time() + ttl, "tenant": self.name, "scope": scope}
        return jwt.encode(claims | ({"session": session} if session else {}), self.stack.secret, "HS256")

    def headers(self, *args, **kwargs):
        return {"Authorization": f"Bearer {self.token(*args, **kwargs)}"}

    def session(self, **body):
        return HttpSession(self, ok(self.http.post("/api/sessions", json=body), 201)["session_id"])


class HttpSession:
    def __init__(self, tenant, session_id):
        self.tenant = tenant
        self.http = tenant.http
        self.id = session_id
        self.path = f"/api/sessions/{session_id}"

    def info(self):
        return ok(self.http.get(self.path))

    def send_form(self, name, data, mime_type=None, **options):
        return self.http.post(f"/api/uploads/{self.id}", files={"file": (name, data, mime_type)}, **options)

    def add(self, name, data, mime_type=None):
        return ok(self.send_form(name, data, mime_type))["attachment_id"]

    def try_begin(self, *files, **options):
        return self.http.post(f"{self.path}/uploads", json={"files": files}, **options)

    def begin(self, name, data, **fields):
        return ok(self.try_begin({"name": name, "size": len(data), **fields}))["uploads"][0]

    def put(self, part, data):
        content = data[part["offset"] : part["offset"] + part["size"]]
        return self.tenant.bare.put(part["url"], content=content, headers=part["headers"])

    def put_all(self, upload, data):
        for part in upload["parts"]:
            assert self.put(part, data).status_code == 200

    def complete(self, *uploads, **fields):
        body = {"upload_ids": [upload["upload_id"] for upload in uploads], **fields}
        return ok(self.http.post(f"{self.path}/uploads/complete", json=body))["uploads"]

    def status(self, upload):
        return ok(self.http.get(f"{self.path}/uploads/{upload['upload_id']}"))

    def settled(self, upload):
        return eventually(lambda: (now := self.status(upload))["state"] in ("ready", "failed") and now)

    def upload(self, name, data, **fields):
        upload = self.begin(name, data, **fields)
        self.put_all(upload, data)
        [upload] = self.complete(upload)
        return (self.settled(upload) if upload["state"] == "verifying" else upload)["attachment"]

    def add_many(self, names, data=b"the same bytes"):
        """Many attachments, quickly: they share their bytes."""
        self.add(names[0], data)
        files = [{"name": name, "size": len(data), "sha256": sha256(data)} for name in names[1:]]
        for start in range(0, len(files), 500):
            ok(self.try_begin(*files[start : start + 500]))

    def try_change(self, *changes, node_id="node", **options):
        body = {"node_id": node_id, "changes": changes}
        return self.http.post(f"{self.path}/workspace/changes", json=body, **options)

    def change(self, *changes, **options):
        return ok(self.try_change(*changes, **options))["changes"]

    def write(self, path, data, **fields):
        return self.change(written(path, data, **fields))[0]["attachment_id"]

    def try_send(self, text, attachments=(), **options):
        return self.http.post(
            f"{self.path}/messages", json={"text": text, "attachments": attachments}, **options
        )

    def send(self, text, attachments=(), **options):
        return ok(self.try_send(text, attachments, **options), 201)

    def listing(self, **params):
        return ok(self.http.get(f"/api/uploads/{self.id}", params=params))

    def get(self, attachment_id, headers=None, **params):
        return self.http.get(f"{self.path}/artifacts/{attachment_id}", params=params, headers=headers)

    def read(self, attachment_id, **params):
        response = self.get(attachment_id, mode="stream", **params)
        assert response.status_code == 200, response.text
        return response.content

    def purge(self, attachment_id, **options):
        return self.http.delete(f"{self.path}/artifacts/{attachment_id}", **options)

    def poll(self, route="artifact-events", **params):
        return ok(self.http.get(f"{self.path}/{route}", params={"wait_seconds": 0, **params}))

    def events(self, route="artifact-events", **params):
        page = {"next_cursor": params.pop("after", 0), "has_more": True}
        events = []
        while page["has_more"]:
            page = self.poll(route, after=page["next_cursor"], limit=100, **params)
            events += page["events"]
        return events

    def socket(self, **params):
        query = {"token": self.tenant.token("read"), "session_id": self.id} | params
        query = {name: value for name, value in query.items() if value is not None}
        return connect(f"{self.tenant.stack.ws_url}?{urlencode(query)}", proxy=None, max_queue=None)


def next_frame(socket, timeout=30):
    return json.loads(socket.recv(timeout))


def socket_events(socket, *, through):
    """The events up to that sequence. The frames must chain."""
    events, cursor = [], None
    while cursor is None or cursor < through:
        frame = next_frame(socket)
        if frame["type"] == "connection":
            assert cursor is None
            cursor = frame["data"]["cursor"]
            continue
        assert cursor in (None, frame["data"]["after"])
        cursor = frame["data"]["next_cursor"]
        events += frame["data"]["events"]
    return events
