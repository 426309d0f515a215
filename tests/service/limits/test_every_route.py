"""Every route and frame either stores nothing, or has limits on what it stores. A new one must be listed."""

import json
from pathlib import Path

import pytest

from holdall_service.operations.feed.sockets import INCOMING
from holdall_service.protocol import limits
from tests.support import backstage
from tests.support.history import fork
from tests.support.routes import CALLS, PUBLIC, ROUTES, World
from tests.support.tenants import Tenant, next_frame, ok

FOR_FILES = "session_bytes session_files session_records tenant_bytes"
FOR_MESSAGES = "session_bytes session_messages tenant_bytes"
LIMITED = {
    "upload_by_form": FOR_FILES,
    "upload_small_files": FOR_FILES,
    "begin_uploads": FOR_FILES,
    "change_workspace": FOR_FILES,
    "copy_attachments": "live_bytes session_files session_records",
    "copy_path": "live_bytes session_files session_records",
    "move_path": "session_files session_records",
    "restore": "session_records",
    "send_message": FOR_MESSAGES,
    "execute_workflow": FOR_MESSAGES,
    "create_checkpoint": "checkpoints",
    "create_fork": "session_forks tenant_bytes",
    "request_archive": "session_archives",
    "download_session": "session_archives",
}
# These end or remove what a limited route began, so a full session must take them.
WAYS_OUT = {
    *("complete_uploads", "cancel_uploads", "cancel_upload", "recover_changes", "delete_path", "purge_file"),
    *("delete_checkpoint", "prune", "close_session", "delete_session", "delete_tenant", "erase_message"),
}
# Only the owner's backend, with `admin` for a whole tenant, can repeat these.
THE_OWNERS = {"create_session", "update_tenant"}
# It replaces one item of a bounded size.
REPLACING = {"update_session"}
# They may fill a cache, which `test_caches.py` and the tests of projections bound.
READING = {
    *("list_sessions", "get_session", "get_erasure", "get_usage", "get_tenant", "create_token", "get_config"),
    *("list_pending_uploads", "get_upload", "get_workspace", "get_base", "get_blocks", "get_snapshot"),
    *("link_objects", "list_folder", "read_path", "read_any_path", "search_files", "share_folder"),
    *("list_checkpoints", "get_history", "get_diff", "list_forks", "list_messages", "get_message"),
    *("project_messages", "list_files", "get_file", "list_versions", "poll_file_events", "poll_events"),
    *("get_archive", "reference", "follow_link", "serve_site", "workbench", "workbench_asset"),
    *("get_thumbnail", "locate_files"),
}
FRAMES = {"ping": "", "human_input": FOR_MESSAGES}
READS = {"GetItem", "BatchGetItem", "Query", "GetObject", "HeadObject", "ListObjectsV2"}
HUGE = 10**12


def fill(world, limit):
    session = world.session
    if limit == "tenant_bytes":
        ok(session.http.patch("/api/tenant", json={"limits": {"tenant_bytes": 1}}))
    elif limit == "session_forks":
        fork(session)
    elif limit != "checkpoints":
        counter = {
            "session_bytes": "stored_bytes",
            "live_bytes": "live_bytes",
            "session_files": "reserved_versions",
            "session_records": "records",
            "session_messages": "messages",
            "session_archives": "archives_built",
        }
        backstage.set_in_head(session, **{counter[limit]: HUGE})


def test_no_route_or_frame_is_forgotten():
    assert sorted([*LIMITED, *WAYS_OUT, *THE_OWNERS, *REPLACING, *READING]) == sorted(ROUTES)
    assert set(FRAMES) == set(INCOMING)


def test_each_limit_is_stated():
    page = Path(__file__).parents[3].joinpath("docs/api.md").read_text().partition("## Limits")[2]
    names = {name for each in LIMITED.values() for name in each.split()} - {"live_bytes"}
    assert [name for name in names | set(limits.Limits.model_fields) if f"`{name}`" not in page] == []


@pytest.mark.slow
@pytest.mark.parametrize("limit", sorted({name for each in LIMITED.values() for name in each.split()}))
def test_a_limit_refuses_each_route_that_it_bounds_and_nothing_is_stored(tenant, stack, monkeypatch, limit):
    world = World(tenant, limits={"session_forks": 1})
    # So that the archive is not in the cache.
    world.session.write("later.txt", b"later")
    if limit == "checkpoints":
        monkeypatch.setattr("holdall_service.operations.history.checkpoints.CHECKPOINTS", 1)
    fill(world, limit)
    stack.wait_idle()
    before = world.session.info(), ok(tenant.http.get("/api/usage"))
    for name in (name for name, bounds in LIMITED.items() if limit in bounds.split()):
        body = world.call(name, tenant.token()).json()
        named = limit.replace("live_bytes", "session_bytes")
        assert (name, body.get("code"), body.get("limit")) == (name, "limit_exceeded", named)
    for frame_type in (each for each, bounds in FRAMES.items() if limit in bounds.split()):
        with world.session.socket(token=tenant.token()) as socket:
            socket.send(json.dumps({"type": frame_type, "data": {"input": "hi"}}))
            assert [next_frame(socket)["data"].get("code") for _ in range(2)] == [None, "limit_exceeded"]
    assert (world.session.info(), ok(tenant.http.get("/api/usage"))) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(WAYS_OUT))
def test_a_session_that_is_full_in_every_way_has_its_ways_out(tenant, name):
    world = World(tenant)
    for limit in {*FOR_FILES.split(), *FOR_MESSAGES.split(), "live_bytes", "session_archives"}:
        fill(world, limit)
    assert world.call(name, tenant.token()).status_code < 300


def test_a_session_with_no_room_for_records_keeps_no_more_receipts(tenant):
    world = World(tenant)
    fill(world, "session_records")
    ok(world.call("recover_changes", tenant.token()))
    assert backstage.head_of(world.session).records == HUGE


def test_reading_stores_nothing(stack):
    with Tenant(stack) as tenant:
        world = World(tenant)
        link = ok(world.session.get(world.ids["attachment_id"]))["url"]
        site = ok(world.call("share_folder", tenant.token()), 201)["url"]
        ok(world.call("get_thumbnail", tenant.token()))
        with backstage.counted_calls(stack) as calls:
            answers = [world.call(name, tenant.token()) for name in READING - PUBLIC if name in CALLS]
            answers += [tenant.bare.get(url) for url in (link, f"{site}notes.txt", "/", "/docs")]
        assert (max(each.status_code for each in answers) < 400, calls.keys() - READS) == (True, set())
