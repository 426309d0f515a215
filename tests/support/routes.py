"""Every route, enumerated from the app, with a request that it takes."""

from typing import NamedTuple

from holdall_service.api.topics import EVERY_TOPIC, routers
from tests.support.samples import PNG
from tests.support.tenants import ok

EVERY_ROUTE = [route for router in routers(EVERY_TOPIC) for route in router.routes]
ROUTES = {route.name: route for route in EVERY_ROUTE if route.methods != {"HEAD"}}
PUBLIC = {"reference", "follow_link", "serve_site", "workbench", "workbench_asset"}


class Call(NamedTuple):
    scopes: str
    """Any one of these scopes is enough. "*" means any valid token."""
    options: object = lambda world: {}


CALLS = {
    "create_session": Call("admin", lambda _: {"json": {"session_id": "another"}}),
    "list_sessions": Call("admin"),
    "get_session": Call("read"),
    "update_session": Call("admin", lambda _: {"json": {"title": "Renamed"}}),
    "close_session": Call("admin"),
    "delete_session": Call("admin"),
    "create_token": Call("admin", lambda world: {"json": {"session_id": world.session.id}}),
    "get_config": Call("*"),
    "upload_by_form": Call("upload", lambda _: {"files": {"file": ("a.txt", b"a")}}),
    "begin_uploads": Call("upload", lambda _: {"json": {"files": [{"name": "a", "size": 1}]}}),
    "complete_uploads": Call("upload", lambda world: {"json": {"upload_ids": [world.ids["upload_id"]]}}),
    "cancel_uploads": Call("upload", lambda world: {"json": {"upload_ids": [world.ids["upload_id"]]}}),
    "list_pending_uploads": Call("upload"),
    "upload_small_files": Call("upload", lambda _: {"json": {"files": [{"name": "a", "content": "YQ=="}]}}),
    "get_upload": Call("upload"),
    "cancel_upload": Call("upload"),
    "copy_attachments": Call(
        "admin",
        lambda world: {
            "json": {"from_session": world.session.id, "attachment_ids": [world.ids["attachment_id"]]}
        },
    ),
    "get_workspace": Call("read workspace"),
    "change_workspace": Call(
        "workspace", lambda _: {"json": {"changes": [{"path": "a", "content": "YQ=="}]}}
    ),
    "recover_changes": Call("workspace", lambda _: {"json": {"idempotency_key": "k", "paths": ["a"]}}),
    "get_base": Call("read workspace", lambda _: {"params": {"path": "notes.txt"}}),
    "get_blocks": Call("read", lambda _: {"params": {"object": "o" + "0" * 32}}),
    "get_snapshot": Call("read"),
    "link_objects": Call("read", lambda _: {"json": {"objects": []}}),
    "locate_files": Call("read", lambda _: {"json": {"paths": ["notes.txt"]}}),
    "move_path": Call("workspace", lambda _: {"json": {"source": "notes.txt", "path": "moved.txt"}}),
    "copy_path": Call("workspace", lambda _: {"json": {"source": "notes.txt", "path": "copied.txt"}}),
    "delete_path": Call("workspace", lambda _: {"json": {"path": "notes.txt"}}),
    "list_folder": Call("read"),
    "read_path": Call("read"),
    "read_any_path": Call("read", lambda _: {"params": {"path": "notes.txt"}}),
    "search_files": Call("read", lambda _: {"params": {"text": "notes"}}),
    "share_folder": Call("read", lambda _: {"json": {"folder": ""}}),
    "create_checkpoint": Call("workspace", lambda _: {"json": {"name": "another"}}),
    "list_checkpoints": Call("read"),
    "delete_checkpoint": Call("admin", lambda _: {"params": {"name": "start"}}),
    "get_history": Call("read"),
    "get_diff": Call("read", lambda _: {"params": {"since": 0}}),
    "restore": Call("workspace", lambda _: {"json": {"at": 0}}),
    "create_fork": Call("admin"),
    "list_forks": Call("admin"),
    "prune": Call("admin", lambda _: {"json": {"keep_versions": 1}}),
    "get_erasure": Call("admin"),
    "get_usage": Call("admin"),
    "get_tenant": Call("admin"),
    "update_tenant": Call("admin", lambda _: {"json": {"limits": {"tenant_bytes": 10**9}}}),
    "delete_tenant": Call("admin"),
    "send_message": Call("message", lambda _: {"json": {"text": "hi"}}),
    "execute_workflow": Call(
        "message", lambda world: {"json": {"session_id": world.session.id, "task_prompt": "hi"}}
    ),
    "list_messages": Call("read"),
    "get_message": Call("read"),
    "erase_message": Call("admin"),
    "project_messages": Call("read", lambda _: {"json": {}}),
    "list_files": Call("read"),
    "get_file": Call("read"),
    "get_thumbnail": Call("read"),
    "list_versions": Call("read"),
    "purge_file": Call("upload"),
    "poll_file_events": Call("read"),
    "poll_events": Call("read"),
    "download_session": Call("read"),
    "request_archive": Call("read"),
    "get_archive": Call("read"),
}


class World:
    def __init__(self, tenant, **settings):
        self.tenant = tenant
        self.session = session = tenant.session(**settings)
        session.write("notes.txt", b"notes")
        ok(session.http.post(f"{session.path}/checkpoints", json={"name": "start"}), 201)
        self.ids = {
            "path": "notes.txt",
            "session_id": session.id,
            "attachment_id": session.add("a.png", PNG),
            "upload_id": session.begin("b.txt", b"more")["upload_id"],
            "message_id": session.send("hello")["message_id"],
            "archive_id": ok(session.http.post(f"{session.path}/archives"))["archive_id"],
        }
        tenant.stack.wait_idle()

    def call(self, name, token, method=None):
        route = ROUTES[name]
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        [method] = [method] if method else route.methods
        return self.tenant.bare.request(
            method, route.path_format.format(**self.ids), headers=headers, **CALLS[name].options(self)
        )
