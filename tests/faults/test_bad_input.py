"""Generated, oversized and deeply nested requests. The work that each causes is counted, not timed."""

import base64
import json
import zlib
from collections import Counter

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from websockets.exceptions import ConnectionClosed

from tests.support import backstage
from tests.support.history import post
from tests.support.samples import PNG
from tests.support.tenants import MIB, next_frame, ok, refusal
from tests.support.zips import request

JSON = {"Content-Type": "application/json"}
ROUTES = [
    "uploads",
    "uploads/complete",
    "uploads/cancel",
    "copies",
    "workspace/changes",
    "workspace/move",
    "restore",
    "messages",
    "projection",
    "archives",
]
DEPTH = 100_000
BODIES = {
    "nested lists": "[" * DEPTH + "]" * DEPTH,
    "nested objects": '{"a":' * DEPTH + "1" + "}" * DEPTH,
    "nested in a field": '{"text":%s,"files":[{"name":"a","size":1,"extra":{"a":%s}}]}'
    % (("[" * 500 + "]" * 500,) * 2),
    "a huge number": '{"files":[{"name":"a","size":%s}]}' % ("9" * DEPTH),
    "huge lists": json.dumps(dict.fromkeys(["files", "changes", "upload_ids", "attachments"], [0] * DEPTH)),
    "a huge field name": json.dumps({"x" * MIB: 1}),
    "a lone surrogate": r'{"text":"\ud800","prefix":"\ud800","root":"/\ud800","upload_ids":"\ud800"}',
}


def real_ids(tenant):
    session = tenant.session()
    file_id = session.write("a.png", PNG)
    return {
        "session_id": session.id,
        "attachment_id": file_id,
        "upload_id": session.begin("pending.bin", b"pending")["upload_id"],
        "message_id": session.send("Hello", [file_id])["message_id"],
        "archive_id": request(session)["archive_id"],
        "path": "a.png",
        "ticket_and_path": ok(post(session, "shares", folder=""), 201)["url"].partition("/sites/")[2]
        + "a.png",
        "ticket": ok(session.get(file_id))["url"].rpartition("/")[2],
    }


def with_ids(body, ids):
    """Ids that exist. A request with a generated id would end at its first look-up."""
    real = {
        "from_session": ids["session_id"],
        "upload_ids": [ids["upload_id"]],
        "message_ids": [ids["message_id"]],
        **{name: [ids["attachment_id"]] for name in ("attachments", "attachment_ids")},
        **ids,
    }
    return {name: real.get(name, value) for name, value in body.items()} if isinstance(body, dict) else body


def test_no_generated_request_is_answered_with_a_server_error(stack, tenant, no_broadcasts):
    schema = schemathesis.openapi.from_dict(ok(tenant.http.get("/openapi.json")))
    operations = [each.ok() for each in schema.get_all_operations()]
    answers, errors, ids = Counter(), {}, real_ids(tenant)

    def exercise(operation, current):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=20, phases=[Phase.generate])
        @given(case=cases, real=st.sampled_from([True, True, True, False]))
        def send(case, real):
            if real:
                case.path_parameters = {name: current[name] for name in case.path_parameters or {}}
                case.body = with_ids(case.body, current)
            if case.path.endswith("events"):
                case.query = {**(case.query or {}), "wait_seconds": 0}
            case.headers.pop("Authorization", None)
            response = case.call(stack.url, headers=tenant.headers(), allow_redirects=False)
            answers[response.status_code // 100] += 1
            if response.status_code >= 500:
                errors[case.operation.label] = case.path_parameters, case.query, case.body

        send()

    for operation in operations:
        exercise(operation, ids)
        if operation.method.upper() == "DELETE" or operation.path.endswith("/close"):
            ids = real_ids(tenant)
    print(f"{len(operations)} operations, answers by class: {dict(answers)}")
    assert errors == {}
    assert answers[2] > answers.total() / 5, "too few requests got past validation"


@pytest.mark.parametrize("body", BODIES)
def test_an_absurd_body_is_refused_before_any_work(stack, tenant, body):
    session = tenant.session()
    with backstage.counted_calls(stack) as calls:
        for route in ROUTES:
            response = tenant.http.post(f"{session.path}/{route}", content=BODIES[body], headers=JSON)
            assert refusal(response)[0] in (400, 422), route
            assert len(response.content) < 10_000
    assert calls.keys() <= {"GetItem"}


def test_a_body_past_lambdas_limit_reaches_no_function(stack, tenant):
    session = tenant.session()
    with backstage.counted_calls(stack) as calls:
        assert session.try_send("x" * 7 * MIB).status_code == 413
    assert not calls


def test_content_that_inflates_past_its_declared_size_is_refused_unstored(stack, tenant):
    session = tenant.session()
    content = base64.b64encode(zlib.compress(bytes(32 * MIB), 1, wbits=-15)).decode()
    with backstage.counted_calls(stack) as calls:
        response = session.try_change({"path": "a", "content": content, "encoding": "deflate", "size": 10})
    assert refusal(response) == (400, "content_mismatch")
    assert calls <= Counter(GetItem=1)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 15_000 + "]" * 15_000,
        '{"type":"ping","data":' + '{"a":' * 5000 + "1" + "}" * 5001,
        '{"type":"human_input","data":{"input":' + "[" * 150 + "]" * 150 + "}}",
        r'{"type":"human_input","data":{"input":"\ud800"}}',
        json.dumps({"type": "x" * 30_000}),
    ],
    ids=["lists", "objects", "in a field", "a lone surrogate", "a huge type"],
)
def test_an_absurd_frame_is_refused_and_the_socket_goes_on(tenant, text):
    with tenant.session().socket(token=tenant.token()) as socket:
        next_frame(socket)
        socket.send(text)
        socket.send('{"type":"ping"}')
        assert (next_frame(socket)["data"]["code"], next_frame(socket)["type"]) == ("bad_request", "pong")


def test_an_oversized_frame_closes_the_socket(tenant):
    with tenant.session().socket() as socket:
        next_frame(socket)
        socket.send("x" * 40_000)
        with pytest.raises(ConnectionClosed) as closed:
            next_frame(socket)
    assert closed.value.rcvd.code == 1009
