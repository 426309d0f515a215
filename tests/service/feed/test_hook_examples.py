import io
import zipfile

import pytest

from examples.hooks import cold_storage, scan_files
from holdall_infra.local.stack import BUCKET
from holdall_infra.local.triggers import matches
from tests.support.tenants import written


def deliver(stack, session, example):
    """Twice, as EventBridge may."""
    stack.wait_idle()
    for event in list(stack.triggers.bus) * 2:
        if event["detail"]["session_id"] == session.id and matches(example.PATTERN, event):
            example.handler(event, None)


@pytest.mark.moto_only
def test_each_closing_archive_is_copied_to_cold_storage(stack, session, monkeypatch):
    # Local mode has one bucket.
    monkeypatch.setenv("COLD_BUCKET", BUCKET)
    session.write("a.txt", b"a")
    session.http.post(f"{session.path}/close")
    deliver(stack, session, cold_storage)
    s3, place = stack.client("s3"), {"Bucket": BUCKET, "Key": f"{session.tenant.name}/{session.id}.zip"}
    copy = s3.get_object(**place)
    with zipfile.ZipFile(io.BytesIO(copy["Body"].read())) as archive:
        assert archive.read(f"session_{session.id}/code_workspace/a.txt") == b"a"
    s3.delete_object(**place)
    assert copy["StorageClass"] == "GLACIER_IR"


def test_a_bad_file_is_purged_and_the_rest_stay(stack, session, monkeypatch):
    monkeypatch.setenv("HOLDALL_URL", stack.url)
    session.add("bad.txt", scan_files.MARKER)
    session.change(written("good.txt", b"good"), written("also bad.txt", b"x" + scan_files.MARKER))
    deliver(stack, session, scan_files)
    assert [record["ref"]["name"] for record in session.listing()["attachments"].values()] == ["good.txt"]
