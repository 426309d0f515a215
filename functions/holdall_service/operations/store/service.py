"""What every operation works with: the settings, the AWS resources, the clock and the tunables."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from holdall_service.aws.bucket import Bucket
from holdall_service.aws.bus import Bus
from holdall_service.aws.clients import Clients
from holdall_service.aws.gateway import Gateway
from holdall_service.aws.presigner import Presigner
from holdall_service.aws.signing_secret import SigningSecret
from holdall_service.aws.tables import Tables
from holdall_service.aws.workers import Workers
from holdall_service.settings import Settings
from holdall_service.tunables import Tunables


@dataclass(kw_only=True, eq=False)
class Service:
    settings: Settings
    tables: Tables
    bucket: Bucket
    presigner: Presigner
    gateway: Gateway
    workers: Workers
    bus: Bus
    secret: SigningSecret
    now: Callable[[], float] = time.time
    tunables: Tunables = field(default_factory=Tunables)


def connect(settings: Settings, clients: Clients | None = None) -> Service:
    clients = clients or Clients()
    return Service(
        settings=settings,
        tables=Tables(clients, catalog=settings.catalog_table, events=settings.events_table),
        bucket=Bucket(clients, settings.bucket),
        presigner=Presigner(
            clients,
            settings.bucket,
            endpoint=settings.presign_endpoint,
            upload_seconds=settings.upload_url_seconds,
        ),
        gateway=Gateway(clients, settings.socket_endpoint),
        workers=Workers(
            clients, function=settings.worker_function, failure_queue_url=settings.failure_queue_url
        ),
        bus=Bus(clients, name=settings.event_bus, source=settings.event_source),
        secret=SigningSecret(clients, settings.secret_id),
    )
