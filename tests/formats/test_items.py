"""Each kind of item has its own format, so that old and new functions can run side by side."""

import json

import pytest

from holdall_service.handlers import runtime
from holdall_service.items import keys
from holdall_service.items.head import Head
from holdall_service.items.messages import MessageItem
from holdall_service.items.work import UploadItem
from tests.formats import pins
from tests.support import backstage
from tests.support.tenants import refusal


def stored(stack, key):
    """The item's attributes, as DynamoDB holds them."""
    table = runtime.service().tables._names[key.table]
    wanted = {"pk": {"S": key.pk}, "sk": {"S": key.sk}}
    return stack.client("dynamodb").get_item(TableName=table, Key=wanted)["Item"]


def test_each_kind_stores_the_fields_pinned_to_its_format():
    pinned = json.loads(pins.PINS.read_text())
    now = {name: pins.pin_of(kind) for name, kind in pins.kinds().items()}
    if problems := [
        each for name, pin in now.items() if (each := pins.unraised(name, pinned.get(name), pin))
    ]:
        pytest.fail("\n\n".join(problems), pytrace=False)
    assert now == pinned, "A kind or a format is new or gone. Run `python -m tests.formats.pins`."


def test_an_item_of_a_later_format_is_refused_and_left_untouched(stack, tenant, monkeypatch):
    session = tenant.session()
    upload = session.begin("a.txt", b"a")
    key = keys.owned(backstage.sid_of(session), keys.UPLOAD, upload["upload_id"])
    with monkeypatch.context() as later_release:
        item = runtime.service().tables.get(UploadItem, key)
        later_release.setattr(UploadItem, "FORMAT", UploadItem.FORMAT + 1)
        runtime.service().tables.write([item])
    before = stored(stack, key)

    cancelled = session.http.delete(f"{session.path}/uploads/{upload['upload_id']}")
    assert refusal(cancelled) == (500, "internal")
    assert f"UploadItem has format {UploadItem.FORMAT + 1}" in (stack.data_dir / "service.log").read_text()
    assert session.read(session.add("other kinds.txt", b"still work")) == b"still work"
    assert stored(stack, key) == before
    # The stack is shared, and its sweeper would fail on this item from now on.
    runtime.service().tables.remove([key])


def test_an_older_item_is_upgraded_as_it_is_read_and_stamped_when_next_written(stack, tenant, monkeypatch):
    session, old = tenant.session(idle_seconds=7), Head.FORMAT
    head = keys.head(tenant.name, session.id)

    def minutes_to_seconds(body, stored_format):
        assert stored_format == old
        fields = json.loads(body)
        if fields["session_id"] == session.id:
            fields["idle_seconds"] *= 60
        return json.dumps(fields).encode()

    with backstage.quiet(stack), monkeypatch.context() as later_release:
        later_release.setattr(Head, "FORMAT", old + 1)
        later_release.setattr(Head, "upgrade", minutes_to_seconds)
        assert session.info()["idle_seconds"] == 420
        assert stored(stack, head)["format"] == {"N": str(old)}

        session.send("hello")
        assert session.info()["idle_seconds"] == 420
        assert stored(stack, head)["format"] == {"N": str(old + 1)}
        message = keys.message(backstage.sid_of(session), 1)
        assert stored(stack, message)["format"] == {"N": str(MessageItem.FORMAT)}

        item = runtime.service().tables.get(Head, head)
    # The stack is shared, so the head goes back to a format that it reads.
    runtime.service().tables.write([item])
