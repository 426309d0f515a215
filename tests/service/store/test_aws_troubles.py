"""What AWS does now and then, and moto never does."""

import io
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from botocore.response import StreamingBody

from tests.support import backstage
from tests.support.samples import noise
from tests.support.tenants import MIB, next_frame, ok, sha256


@contextmanager
def first_bodies_cut(times):
    cut = []

    def cut_short(model, parsed, **_):
        if model.name == "GetObject" and len(cut) < times:
            data = parsed["Body"].read()
            parsed["Body"] = StreamingBody(io.BytesIO(data[: len(data) // 2]), len(data))
            cut.append(len(data))

    with backstage.on_aws_calls(cut_short, when="after-call", clients=["bucket"]):
        yield cut


def test_verifying_goes_on_from_where_the_buckets_answer_was_cut(session, stack):
    data = noise(4 * MIB)
    with backstage.quiet(stack), first_bodies_cut(4) as cut:
        assert session.upload("a.bin", data)["sha256"] == sha256(data)
    assert cut == [4 * MIB, 2 * MIB, MIB, MIB // 2]


def test_a_range_whose_answer_was_cut_is_read_again(session, stack):
    file_id = session.write("a.bin", noise(1000))
    with backstage.quiet(stack), first_bodies_cut(2) as cut:
        assert session.read(file_id) == noise(1000)
    assert len(cut) == 2


def test_a_socket_whose_record_was_throttled_is_still_greeted(session, stack):
    throttled = []

    def throttle_once(model, **_):
        if model.name == "TransactWriteItems" and not throttled:
            throttled.append(model.name)
            return SimpleNamespace(status_code=400), {
                "Error": {"Code": "TransactionCanceledException"},
                "CancellationReasons": [{"Code": "ThrottlingError"}, {"Code": "None"}],
            }
        return None

    stack.wait_idle()
    with backstage.on_aws_calls(throttle_once, clients=["tables"]), session.socket() as socket:
        assert next_frame(socket, 10)["type"] == "connection"
    assert throttled


def test_a_poll_in_an_invocation_with_little_time_left_goes_on_in_the_next(session, stack):
    with patch.dict(stack.functions.declared["PollFunction"], Timeout=3.5):
        response = session.http.get(f"{session.path}/events", params={"wait_seconds": 1})
    assert ok(response)["timed_out"]
    assert {each.status_code for each in response.history} == {307}
