"""The usual way to zip a bucket in Python: stream-zip, reading ahead and uploading parts in parallel."""

import itertools
import stat
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import boto3
from botocore.config import Config
from isal import isal_zlib
from stream_zip import ZIP_32, stream_zip

RESULT = "result.zip"
_PIECE_BYTES = 8 * 1024 * 1024
_READS_AHEAD, _BYTES_AHEAD = 32, 4 * _PIECE_BYTES
_DEFLATERS = {
    "isal 2": lambda: isal_zlib.compressobj(2, wbits=-15),
    "none": lambda: zlib.compressobj(0, wbits=-15),
}


def zip_bucket(options: dict[str, Any], bucket: str, deflater: str) -> int:
    """Returns the zip's size."""
    unchecked = {
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }
    config = Config(
        max_pool_connections=64,
        parameter_validation=False,
        s3={"payload_signing_enabled": False},
        **unchecked,
    )
    s3 = boto3.client("s3", config=config, **options)
    listed = [
        each
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        for each in page["Contents"]
    ]
    upload = {"Bucket": bucket, "Key": RESULT}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]

    def read(key: str, start: int, size: int) -> bytes:
        return s3.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{start + size - 1}")["Body"].read()

    with ThreadPoolExecutor(_READS_AHEAD) as readers, ThreadPoolExecutor(4) as senders:

        def read_ahead() -> Iterator[bytes]:
            ahead: deque[Any] = deque()
            for each in listed:
                for start in range(0, each["Size"], _PIECE_BYTES):
                    size = min(_PIECE_BYTES, each["Size"] - start)
                    ahead.append((readers.submit(read, each["Key"], start, size), size))
                    while len(ahead) > _READS_AHEAD or sum(size for _, size in ahead) > _BYTES_AHEAD:
                        yield ahead.popleft()[0].result()
            yield from (future.result() for future, _ in ahead)

        pieces = read_ahead()
        members = (
            (
                each["Key"],
                each["LastModified"],
                stat.S_IFREG | 0o644,
                ZIP_32,
                itertools.islice(pieces, -(-each["Size"] // _PIECE_BYTES)),
            )
            for each in listed
        )
        sent, size = [], 0
        for number, part in enumerate(_parts(stream_zip(members, 1 << 20, _DEFLATERS[deflater])), 1):
            if number > 4:
                sent[-4].result()
            sent.append(senders.submit(s3.upload_part, **upload, PartNumber=number, Body=part))
            size += len(part)
    parts = [{"PartNumber": number, "ETag": each.result()["ETag"]} for number, each in enumerate(sent, 1)]
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
    return size


def _parts(pieces: Iterator[bytes]) -> Iterator[bytearray]:
    part = bytearray()
    for piece in pieces:
        if len(part) >= _PIECE_BYTES:
            yield part
            part = bytearray()
        part += piece
    yield part
