"""Each of these fails on stock moto."""

import gc
import secrets
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError
from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import Item

from holdall_infra.local.stack import BUCKET
from holdall_infra.template import ACCOUNT, REGION
from tests.support import backstage
from tests.support.tenants import MIB

pytestmark = pytest.mark.moto_only
TABLE = "CatalogTable"


@pytest.fixture(scope="module")
def dynamodb(stack):
    return stack.client("dynamodb")


@pytest.fixture(scope="module")
def s3(stack):
    return stack.client("s3")


def item(pk, sk):
    return {"pk": {"S": pk}, "sk": {"S": str(sk)}, "body": {"B": b""}}


def put_new(pk, sk):
    return {
        "Put": {"TableName": TABLE, "Item": item(pk, sk), "ConditionExpression": "attribute_not_exists(pk)"}
    }


def query(dynamodb, pk):
    values = {":pk": {"S": pk}}
    found = dynamodb.query(
        TableName=TABLE, KeyConditionExpression="pk = :pk", ExpressionAttributeValues=values
    )
    return [each["sk"]["S"] for each in found["Items"]]


def python_calls(work):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return calls


def test_racing_transactions_keep_exactly_what_they_acknowledged(dynamodb):
    pk, acknowledged = secrets.token_hex(), []

    def race(writer):
        for turn in range(20):
            with suppress(ClientError):
                dynamodb.transact_write_items(
                    TransactItems=[put_new(pk, f"{turn}-{writer}"), put_new(pk, turn)]
                )
                acknowledged.extend([f"{turn}-{writer}", str(turn)])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(race, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert len(acknowledged) == 40
    assert query(dynamodb, pk) == sorted(acknowledged)


def test_a_transaction_and_a_query_do_no_more_work_in_a_larger_table(stack, dynamodb):
    def work():
        pk = secrets.token_hex()
        dynamodb.transact_write_items(TransactItems=[put_new(pk, 1), put_new(pk, 2)])
        assert query(dynamodb, pk) == ["1", "2"]

    with backstage.quiet(stack):
        work()
        before = python_calls(work)
        table = dynamodb_backends[ACCOUNT][REGION].get_table(TABLE)
        for n in range(2000):
            table.put_item(item("filler", n))
        assert python_calls(work) < before * 1.1
        del table.items[table.put_item(item("filler", 0)).hash_key]


def test_replaced_items_are_not_kept(dynamodb):
    pk = secrets.token_hex()
    for _ in range(5):
        dynamodb.put_item(TableName=TABLE, Item=item(pk, 1))
    gc.collect()
    assert sum(type(each) is Item and each.hash_key.value == pk for each in gc.get_objects()) == 1


def test_joining_copying_and_range_reads_load_no_whole_object(stack, s3):
    place = {"Bucket": BUCKET, "Key": f"tmp/{secrets.token_hex()}"}
    upload = place | {"UploadId": s3.create_multipart_upload(**place)["UploadId"]}
    parts = [
        {"PartNumber": n, "ETag": s3.upload_part(**upload, PartNumber=n, Body=bytes([n]) * 8 * MIB)["ETag"]}
        for n in (1, 2, 3)
    ]
    copy = {"Bucket": BUCKET, "Key": place["Key"] + "-copy"}
    with backstage.quiet(stack):
        tracemalloc.start()
        try:
            s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
            s3.copy_object(**copy, CopySource=place)
            s3.delete_object(**place)
            across_parts = s3.get_object(**copy, Range=f"bytes={8 * MIB - 2}-{8 * MIB + 1}")["Body"].read()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert across_parts == b"\1\1\2\2"
    assert peak < 8 * MIB


def test_a_part_for_an_aborted_upload_is_not_found(s3):
    place = {"Bucket": BUCKET, "Key": f"tmp/{secrets.token_hex()}"}
    upload = place | {"UploadId": s3.create_multipart_upload(**place)["UploadId"]}
    s3.abort_multipart_upload(**upload)
    with pytest.raises(ClientError, match="NoSuchUpload"):
        s3.upload_part(**upload, PartNumber=1, Body=b"late")


def test_a_put_with_curls_default_type_keeps_its_bytes(tenant):
    session = tenant.session()
    upload = session.begin("a.txt", b"key=value")
    [part] = upload["parts"]
    part["headers"]["Content-Type"] = "application/x-www-form-urlencoded"
    session.put_all(upload, b"key=value")
    assert session.read(session.complete(upload)[0]["attachment"]["attachment_id"]) == b"key=value"


def test_each_item_that_is_read_costs_little(stack, dynamodb):
    few, many = secrets.token_hex(), secrets.token_hex()
    dynamodb.transact_write_items(TransactItems=[put_new(few, 0), *(put_new(many, n) for n in range(51))])
    with backstage.quiet(stack):
        query(dynamodb, few)
        more_calls = python_calls(lambda: query(dynamodb, many)) - python_calls(lambda: query(dynamodb, few))
    assert more_calls / 50 < 3000


def test_a_link_to_a_removed_object_is_not_found(tenant):
    session = tenant.session()
    file_id = session.add("a.txt", b"a")
    link = session.get(file_id).json()["url"]
    session.purge(file_id)
    assert tenant.bare.get(link).status_code == 404
