"""The name of a request's operation, as AWS bills it."""

from urllib.parse import parse_qs

from benchmarks.harness.link import Target
from benchmarks.harness.wire import Head

# Method, whether the path has a key, a query parameter, and the name. The first match holds.
_S3 = [
    ("PUT", True, "uploadId", "UploadPart"),
    ("PUT", True, "", "PutObject"),
    ("POST", True, "uploads", "CreateMultipartUpload"),
    ("POST", True, "uploadId", "CompleteMultipartUpload"),
    ("POST", False, "delete", "DeleteObjects"),
    ("GET", True, "uploadId", "ListParts"),
    ("GET", True, "", "GetObject"),
    ("GET", False, "uploads", "ListMultipartUploads"),
    ("GET", False, "location", "GetBucketLocation"),
    ("GET", False, "", "ListObjects"),
    ("HEAD", True, "", "HeadObject"),
    ("HEAD", False, "", "HeadBucket"),
    ("DELETE", True, "uploadId", "AbortMultipartUpload"),
    ("DELETE", True, "", "DeleteObject"),
]
_AS_COPY = {"UploadPart": "UploadPartCopy", "PutObject": "CopyObject"}


def operation_of(target: Target, request: Head) -> str:
    method, url, _ = request.words
    if target == "dynamodb":
        return request.headers.get("x-amz-target", method).rpartition(".")[2]
    if target == "api":
        return method
    path, _, query = url.partition("?")
    given = {"", *parse_qs(query, keep_blank_values=True)}
    shape = (method, "/" in path.strip("/"))
    name = next((row[3] for row in _S3 if row[:2] == shape and row[2] in given), method)
    return _AS_COPY.get(name, name) if "x-amz-copy-source" in request.headers else name
