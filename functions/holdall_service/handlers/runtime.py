"""The service, built once for each Lambda instance."""

import gc
import os
from functools import cache

from holdall_service.operations.store.service import Service, connect
from holdall_service.settings import Settings


@cache
def service() -> Service:
    built = connect(Settings.of(os.environ))
    # A large request makes many objects and few cycles. A full collection walks every loaded library.
    gc.freeze()
    gc.set_threshold(10_000)
    return built
