import json

import pytest

from tests.support import backstage
from tests.support.samples import PNG
from tests.support.tenants import next_frame, ok, refusal, sha256


def history(session, **params):
    return ok(session.http.get(f"{session.path}/messages", params=params))


def by_route(session, text, attachments):
    response = session.try_send(text, attachments)
    return response.json().get("code")


def by_workflow(session, text, attachments):
    body = {"session_id": session.id, "task_prompt": text, "attachments": attachments, "yaml_file": "a.yaml"}
    answer = session.http.post("/api/workflow/execute", json=body).json()
    assert "code" in answer or (answer["status"], answer["session_id"]) == ("started", session.id)
    return answer.get("code")


def by_socket(session, text, attachments):
    with session.socket(token=session.tenant.token("read message")) as socket:
        socket.send(json.dumps({"type": "human_input", "data": {"input": text, "attachments": attachments}}))
        while (frame := next_frame(socket))["type"] not in ("input_received", "error"):
            pass
    return frame["data"].get("code")


every_way = pytest.mark.parametrize("send", [by_route, by_workflow, by_socket])


@every_way
def test_a_message_holds_references_and_is_an_event(session, stack, send):
    image = session.add("shot.png", PNG)
    assert send(session, "", [image, image]) is None
    [message] = history(session)["messages"]
    reference = {"attachment_id": image, "version": 1}
    facts = {
        "kind": "image",
        "name": "shot.png",
        "mime_type": "image/png",
        "size": len(PNG),
        "sha256": sha256(PNG),
    }
    assert message["attachments"] == [reference | facts | {"removed": False}]
    [event] = session.events("events", after=1)
    assert (event["type"], event["message_id"], event["attachments"]) == (
        "message",
        message["message_id"],
        [reference],
    )
    stack.wait_idle()
    assert [
        each["detail-type"] for each in list(stack.triggers.bus) if message["message_id"] in str(each)
    ] == ["message_created"]


@pytest.mark.slow
@every_way
def test_a_bad_message_is_refused_whole(tenant, send):
    limits = {"message_images": 1, "message_attachments": 3, "message_file_bytes": 5, "message_text_bytes": 9}
    session = tenant.session(limits=limits)
    images, texts = (
        [session.add("a.png", PNG) for _ in range(2)],
        [session.add("a.txt", b"a") for _ in range(3)],
    )
    unfinished = session.begin("b.txt", b"b")["upload_id"]
    assert send(session, " ", []) == "bad_request"
    assert send(session, "hi", [texts[0], "0" * 32]) == "attachment_not_found"
    assert send(session, "hi", [unfinished]) == "upload_unfinished"
    for text, ids in [
        ("", images),
        ("", [*texts, images[0]]),
        ("", [session.add("b.txt", b"123456")]),
        ("é" * 5, []),
    ]:
        assert send(session, text, ids) == "limit_exceeded"
    session.http.post(f"{session.path}/close")
    assert send(session, "hi", []) == "session_closed"
    assert history(session)["messages"] == []


def test_the_longest_text_is_kept_and_its_frame_carries_it_by_reference(session):
    text = "\x01\U0001f680" * 52_428
    with session.socket() as socket:
        sent = session.send(text)
        next_frame(socket)
        frame = next_frame(socket)
    assert (frame["type"], frame["data"]["events"][0]["text"]) == ("message_created", None)
    assert ok(session.http.get(f"{session.path}/messages/{sent['message_id']}"))["text"] == text
    assert "message_text_bytes" in session.try_send(text + "12345").text


def test_history_is_paged_and_a_repeated_send_adds_nothing(session):
    for number in (0, 1, 2, 2):
        session.send(str(number), headers={"Idempotency-Key": str(number)})
    assert refusal(session.try_send("other", headers={"Idempotency-Key": "2"})) == (
        409,
        "idempotency_mismatch",
    )
    first = history(session, limit=2)
    second = history(session, limit=2, page=first["next_page"])
    assert [each["text"] for each in first["messages"] + second["messages"]] == ["0", "1", "2"]
    assert second["next_page"] is None


def test_a_message_keeps_the_version_it_cited_until_a_purge(session, tenant):
    file_id, upload = session.write("notes.txt", b"first"), session.add("secret-name.txt", b"upload")
    session.send("see", [file_id, upload])
    session.write("notes.txt", b"second")
    cited = history(session)["messages"][0]["attachments"][0]
    assert tenant.bare.get(ok(session.get(file_id, version=cited["version"]))["url"]).content == b"first"

    assert refusal(session.purge(upload, headers=tenant.headers("upload message"))) == (403, "forbidden")
    ok(session.purge(upload), 204)
    assert [(each["removed"], each["name"]) for each in history(session)["messages"][0]["attachments"]] == [
        (False, "notes.txt"),
        (True, ""),
    ]
    assert "secret-name" not in "".join(backstage.items(session))


def test_half_an_emoji_is_replaced(session):
    sent = session.http.post(
        f"{session.path}/messages",
        content=rb'{"text": "hi \ud83d"}',
        headers={"Content-Type": "application/json"},
    )
    assert ok(sent, 201)["text"] == "hi \ufffd"
