import base64
import hashlib
import json

import pytest

from benchmarks.harness.capacity import read_units, write_units
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.files import hashes_in
from benchmarks.harness.link import Exchange
from benchmarks.harness.report import merge_into
from benchmarks.harness.results import require_same
from benchmarks.harness.runs import Invocation, Run


def exchange(target, operation, request=None, answer=None):
    bodies = {"request": json.dumps(request).encode(), "answer": json.dumps(answer).encode()}
    sizes = {"sent": 0, "received": 0, "started": 0, "ended": 0}
    return Exchange(
        side="service", target=target, link="", operation=operation, status=200, **sizes, **bodies
    )


def put(pk, size, **more):
    item = {"pk": {"S": pk}, "sk": {"S": "s"}, "body": {"B": base64.b64encode(bytes(size)).decode()}}
    return {"TableName": "t", "Item": item | more}


def test_writes_round_up_to_kibibytes_and_transactions_count_double():
    transaction = {"TransactItems": [{"Put": put("a", 1500)}, {"Put": put("b", 1000)}]}
    writes = [
        exchange("dynamodb", "PutItem", put("a", 1500)),
        exchange("dynamodb", "TransactWriteItems", transaction),
    ]
    assert write_units(writes) == {"t/a": 2 + 4, "t/b": 2}


def test_entering_and_leaving_the_index_each_take_a_write():
    due = put("a", 1, due_shard={"S": "3"}, due_at={"N": "12.5"})
    writes = [exchange("dynamodb", "PutItem", each) for each in (due, due, put("a", 1))]
    assert write_units(writes) == {"t/a": 3, "t/due/3": 2}


def test_a_batch_read_pays_for_each_key_found_or_not():
    asked = {"RequestItems": {"t": {"Keys": [{}, {}, {}]}}}
    found = {"Responses": {"t": [put("a", 5000)["Item"]]}}
    assert read_units([exchange("dynamodb", "BatchGetItem", asked, found)]) == 2 + 1 + 1


def test_the_estimate_prices_each_kind_of_request():
    calls = [exchange("s3", name) for name in ("UploadPart", "GetObject", "DeleteObject")]
    calls += [exchange("api", "POST"), exchange("dynamodb", "PutItem", put("a", 1))]
    run = Run(label="", started=0, seconds=1, exchanges=calls, invocations=[Invocation("api", 3, 512)])
    assert run.estimated_usd * 1e6 == pytest.approx(5 + 0.4 + 1 + 0.625 + 0.2 + 1.5 * 13.3334)


@pytest.mark.parametrize("found", [{}, {"a": "other"}, {"a": "hash", "b": "hash"}])
def test_a_wrong_copy_is_refused(found):
    with pytest.raises(BenchmarkError, match="missing, extra or different"):
        require_same(found, {"a": "hash"}, where="the copy")


def test_the_report_keeps_other_entries_and_drops_a_failed_one(tmp_path):
    path = tmp_path / "build" / "bench.json"
    for name, entry in [("a", {"seconds": 1}), ("b", {"seconds": 2}), ("a", None)]:
        merge_into(path, name, entry)
    assert json.loads(path.read_text()) == {"b": {"seconds": 2}}


def test_a_folder_is_hashed_without_the_clients_own_state(tmp_path):
    for name in ("a", "deep/er/b", ".holdall/state"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    expected = {name: hashlib.sha256(name.encode()).hexdigest() for name in ("a", "deep/er/b")}
    assert hashes_in(tmp_path) == expected
