"""A Lambda function that copies each closing archive to a cold-storage bucket.

Give it an EventBridge rule with the pattern below, and the name of its bucket in COLD_BUCKET. Its role needs
s3:GetObject and s3:ListBucket on Holdall's bucket, and s3:PutObject on its own. A purge rebuilds the archive,
and this function then overwrites its copy. Deleting a session does not delete the copy.
"""

import os
from typing import Any
from urllib.parse import quote

import boto3
from botocore.exceptions import ClientError

PATTERN = {"source": ["holdall"], "detail-type": ["archive_ready"], "detail": {"closing": [True]}}


def handler(event: dict[str, Any], _context: object) -> None:
    detail = event["detail"]
    source = {"Bucket": detail["bucket"], "Key": detail["key"]}
    key = f"{quote(detail['tenant'], safe='')}/{detail['session_id']}.zip"
    try:
        boto3.client("s3").copy(source, os.environ["COLD_BUCKET"], key, {"StorageClass": "GLACIER_IR"})
    except ClientError as error:
        # The session was deleted, or a newer archive replaced this one and will send its own event.
        if error.response["Error"]["Code"] not in ("404", "NoSuchKey"):
            raise
