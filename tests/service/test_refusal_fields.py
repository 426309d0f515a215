"""A refusal names the limit and the item at fault in fields, so that no client has to read its prose."""

import pytest

from tests.support.tenants import ok, written

LIMITS = {"file_bytes": 10, "session_bytes": 25, "session_files": 5}


@pytest.fixture
def session(tenant):
    return tenant.session(limits=LIMITS)


def fields(response):
    return {name: value for name, value in response.json().items() if name != "detail"}


def begin(session, sizes):
    return session.try_begin(*({"name": "a.txt", "size": size} for size in sizes))


def send_inline(session, sizes):
    files = [{"name": "a.txt", "content": change["content"]} for change in writes(sizes)]
    return session.http.post(f"{session.path}/attachments", json={"files": files})


def write(session, sizes):
    return session.try_change(*writes(sizes))


def writes(sizes):
    return [written(f"{place}.txt", bytes([place]) * size) for place, size in enumerate(sizes)]


@pytest.mark.parametrize("send", [begin, send_inline, write])
def test_a_file_that_is_too_large_is_named_with_its_limit(session, send):
    assert fields(send(session, [1, 1, 11, 1])) == {
        "code": "limit_exceeded",
        "limit": "file_bytes",
        "item": 2,
    }


@pytest.mark.parametrize("send", [begin, send_inline, write])
@pytest.mark.parametrize(("sizes", "limit"), [([10] * 3, "session_bytes"), ([1] * 6, "session_files")])
def test_a_full_session_names_its_limit(session, send, sizes, limit):
    assert fields(send(session, sizes))["limit"] == limit


def test_the_item_is_the_place_in_the_request_though_folders_are_written_first(session):
    response = session.try_change(written("a", b"a"), written("a/b", b"b"), {"path": "c", "folder": True})
    assert fields(response) == {"code": "path_conflict", "item": 1}


def test_an_unknown_upload_is_named(session):
    upload_ids = [session.begin("a.txt", b"a")["upload_id"], "unknown"]
    response = session.http.post(f"{session.path}/uploads/complete", json={"upload_ids": upload_ids})
    assert fields(response) == {"code": "upload_not_found", "item": 1}


def test_invalid_parameters_have_the_place_in_their_location(session):
    assert [fault["loc"] for fault in begin(session, [1, -1]).json()["detail"]] == [
        ["body", "files", 1, "size"]
    ]


def test_fields_that_do_not_apply_are_absent(tenant):
    assert fields(tenant.http.get("/api/sessions/absent")) == {"code": "session_not_found"}


@pytest.mark.parametrize(("sizes", "documented_as"), [([11], "default"), ([-1], "422")])
def test_the_openapi_document_describes_the_error_bodies(tenant, session, sizes, documented_as):
    document = ok(tenant.bare.get("/openapi.json"))
    responses = document["paths"]["/api/sessions/{session_id}/uploads"]["post"]["responses"]
    name = responses[documented_as]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    properties, body = document["components"]["schemas"][name]["properties"], begin(session, sizes).json()
    assert body.keys() <= properties.keys()
    assert properties["detail"]["type"] == ("array" if isinstance(body["detail"], list) else "string")
