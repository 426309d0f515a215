"""A Lambda function that scans each new file, and purges a bad one.

Give it an EventBridge rule with the pattern below, Holdall's URL in HOLDALL_URL, and the signing secret's ARN
in HOLDALL_SECRET_ID. The scan runs after the file is stored, so clients can download a bad file until it is
purged.
"""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
import jwt

from holdall import Holdall, NotFound

PATTERN = {"source": ["holdall"], "detail-type": ["artifact_created"]}
MARKER = b"EICAR-STANDARD-ANTIVIRUS-TEST-FILE"


def is_bad(path: Path) -> bool:
    """Call your scanner here. This one detects only the harmless EICAR test file."""
    with path.open("rb") as file:
        return MARKER in file.read(128)


def handler(event: dict[str, Any], _context: object) -> None:
    detail = event["detail"]
    secret = boto3.client("secretsmanager").get_secret_value(SecretId=os.environ["HOLDALL_SECRET_ID"])
    claims = {"aud": "holdall", "exp": time.time() + 900, "scope": "admin", "tenant": detail["tenant"]}
    token = jwt.encode(claims | {"session": detail["session_id"]}, secret["SecretString"], "HS256")
    with Holdall(token=token) as client, tempfile.TemporaryDirectory() as folder:
        session = client.session(detail["session_id"])
        for file in detail["files"]:
            # An event can be delivered twice, and the file may have been purged since.
            with suppress(NotFound):
                if file["change_type"] != "deleted" and is_bad(
                    session.download(file["attachment_id"], Path(folder, "file"), version=file["version"])
                ):
                    session.purge(file["attachment_id"])
