"""Listing a session's items of one kind in the Catalog table."""

from typing import TypeVar

from holdall_service.aws.concurrency import in_parallel
from holdall_service.items import keys
from holdall_service.items.item import Item
from holdall_service.operations.store.service import Service

ItemT = TypeVar("ItemT", bound=Item)


def items_of(service: Service, sid: str, kind: str, model: type[ItemT]) -> list[ItemT]:
    def read(shard: keys.Partition) -> list[ItemT]:
        return list(service.tables.query(model, shard, first=f"{kind}#", last=f"{kind}#~"))

    return [item for items in in_parallel(read, keys.shards(sid)) for item in items]
