"""The stack's settings, as `template.yaml` hands them to every function."""

from typing import Annotated

from pydantic import BeforeValidator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from holdall_service.protocol.limits import Limits
from holdall_service.protocol.names import split_commas


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HOLDALL_", env_nested_delimiter="__", frozen=True)

    bucket: str
    catalog_table: str
    events_table: str
    secret_id: str
    failure_queue_url: str
    worker_function: str
    socket_url: str
    socket_endpoint: str
    allowed_origins: Annotated[list[str], NoDecode, BeforeValidator(split_commas)]
    upload_url_seconds: int
    limits: Limits
    idle_seconds: int
    clean_on_close: bool
    retention_days: float
    archive_workers: int
    event_bus: str
    event_source: str
    presign_endpoint: str | None = None
    """Where clients reach the bucket, if not where the functions do."""
