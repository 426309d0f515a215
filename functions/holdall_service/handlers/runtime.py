"""The service, built once for each Lambda instance."""

from functools import cache

from holdall_service.operations.service import Service, connect
from holdall_service.settings import Settings


@cache
def service() -> Service:
    return connect(Settings())
