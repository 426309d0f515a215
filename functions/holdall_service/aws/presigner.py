"""Presigned URLs. Signing makes no request."""

from typing import Any

from botocore.config import Config

from holdall_service.aws.bucket import S3_CONFIG
from holdall_service.aws.clients import Clients

LINK_SECONDS = 900
CREATE_ONLY = {"If-None-Match": "*"}


class Presigner:
    def __init__(self, clients: Clients, bucket: str, *, endpoint: str | None, upload_seconds: int) -> None:
        self._clients = clients
        self._bucket = bucket
        self._endpoint = endpoint
        self._upload_seconds = upload_seconds

    def put(self, key: str, size: int) -> str:
        """A URL that accepts exactly `size` bytes, once. The sender must add the `CREATE_ONLY` header."""
        return self._sign("put_object", key, self._upload_seconds, ContentLength=size, IfNoneMatch="*")

    def put_part(self, key: str, multipart_id: str, number: int, size: int) -> str:
        return self._sign(
            "upload_part",
            key,
            self._upload_seconds,
            UploadId=multipart_id,
            PartNumber=number,
            ContentLength=size,
        )

    def get(self, key: str, *, content_type: str, disposition: str, encoding: str = "identity") -> str:
        # An uploader can attach unsigned headers to its object, so each one that a browser obeys is replaced.
        return self._sign(
            "get_object",
            key,
            LINK_SECONDS,
            ResponseContentType=content_type,
            ResponseContentDisposition=disposition,
            ResponseContentEncoding=encoding,
            ResponseCacheControl=f"private, max-age={LINK_SECONDS}",
        )

    def download(self, key: str) -> str:
        """A URL for a program to fetch. A browser would save the object, never display it."""
        return self.get(key, content_type="application/octet-stream", disposition="attachment")

    def _sign(self, operation: str, key: str, seconds: int, **parameters: Any) -> str:
        # On AWS the regional virtual host, since the global one redirects for new buckets.
        addressing = Config(s3={"addressing_style": "path" if self._endpoint else "virtual"})
        client = self._clients.get(
            "s3", role="signer", endpoint=self._endpoint, config=S3_CONFIG.merge(addressing)
        )
        return str(
            client.generate_presigned_url(
                operation, {"Bucket": self._bucket, "Key": key, **parameters}, seconds
            )
        )
