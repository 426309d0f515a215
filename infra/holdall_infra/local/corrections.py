"""Every change that local mode makes to moto. Each one has a test that fails without it."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from moto.core.common_models import BaseModel
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.dynamodb.models.table import Table
from moto.dynamodb.models.utilities import dynamo_json_dump
from moto.dynamodb.responses import DynamoHandler
from moto.s3.exceptions import EntityTooSmall, InvalidPart, MalformedXML, NoSuchUpload
from moto.s3.models import FakeKey, FakeMultipart, MultipartDict

from holdall_infra.local.content import Content

_SMALLEST_PART = 5 * 1024 * 1024
_stock_transaction: Any = DynamoDBBackend.transact_write_items
_stock_query: Any = Table.query
_stock_serialized: Any = DynamoHandler.serialized
_Table: Any = Table


@contextmanager
def corrected_moto(bytes_dir: Path) -> Iterator[None]:
    def keep_on_disk(key: Any, value: bytes | Content) -> None:
        key.content = value if isinstance(value, Content) else Content.saved(bytes_dir, value)
        key.contentsize, key._etag = len(key.content), key.content.etag
        key.dispose()

    _stop_tracking_instances()
    with ExitStack() as patches:
        for owner, name, replacement in (
            (DynamoDBBackend, "transact_write_items", _transact_on_the_items_alone),
            (DynamoHandler, "serialized", _serialize_directly),
            (Table, "query", _query_the_range_alone),
            (FakeKey, "value", property(lambda key: key.content, keep_on_disk)),
            (FakeMultipart, "complete", _join_without_reading),
            (MultipartDict, "__missing__", _no_such_upload),
        ):
            patches.enter_context(patch.object(owner, name, replacement, create=True))
        yield


@cache
def _stop_tracking_instances() -> None:
    """Stock moto keeps every model it ever made, so a long run would only grow."""
    BaseModel.__new__ = lambda cls, *_, **__: object.__new__(cls)  # type: ignore[method-assign]


class _Excerpt(_Table):  # type: ignore[misc]
    """Some of a table's items. moto may change or copy it at no cost and no risk to the table."""

    def __init__(self, table: Table, items: Iterable[Any]) -> None:
        self.__dict__.update(vars(table), items=defaultdict(dict))
        for item in items:
            self.items[item.hash_key][item.range_key] = item

    def __deepcopy__(self, _: object) -> "_Excerpt":
        return self


def _transact_on_the_items_alone(backend: Any, actions: list[dict[str, Any]]) -> None:
    """Stock moto copies a whole table for each action, and a failure swaps a stale copy in."""
    touched = defaultdict(list)
    for action in actions:
        [details] = action.values()
        table, key = backend.get_table(details["TableName"]), details.get("Key") or details["Item"]
        touched[table.name].append(
            [DynamoType(key[each]) for each in (table.hash_key_attr, table.range_key_attr)]
        )
    scratch = copy.copy(backend)
    scratch.tables = {
        name: _Excerpt(
            backend.tables[name], filter(None, (backend.tables[name].get_item(*key) for key in keys))
        )
        for name, keys in touched.items()
    }
    _stock_transaction(scratch, actions)
    for name, keys in touched.items():
        for hash_key, range_key in keys:
            if item := scratch.tables[name].get_item(hash_key, range_key):
                backend.tables[name].items[hash_key][range_key] = item
            else:
                backend.tables[name].delete_item(hash_key, range_key)


def _query_the_range_alone(table: Any, *arguments: Any, **options: Any) -> Any:
    """Stock moto sorts the whole table for each query."""
    hash_key, comparison, bounds, *_, index_name = arguments[:8]
    if index_name:
        attribute = table.get_index(index_name).schema[0]["AttributeName"]
        items = [item for each in table.items.values() for item in each.values() if attribute in item.attrs]
    else:
        items = list(table.items.get(hash_key, {}).values())
        if comparison == "BETWEEN" and table.range_key_type == "S":
            items = [item for item in items if bounds[0].value <= item.range_key.value <= bounds[1].value]
    return _stock_query(_Excerpt(table, items), *arguments, **options)


def _serialize_directly(handler: Any, response: Any) -> Any:
    """Items are already in their wire format, and stock moto walks each one against the API's model."""
    if handler._get_action() not in ("BatchGetItem", "GetItem", "Query") or isinstance(
        response.result, Exception
    ):
        return _stock_serialized(handler, response)
    present = {name: value for name, value in response.result.items() if value is not None}
    return 200, {"content-type": "application/x-amz-json-1.0"}, dynamo_json_dump(present)


def _join_without_reading(multipart: Any, listed: Iterable[tuple[int, str]]) -> tuple[Content, None, None]:
    """Stock moto joins the parts in memory, twice over."""
    parts: list[Content] = []
    for number, etag in listed:
        if number not in multipart.parts or multipart.parts[number].etag.strip('"') != etag.strip('"'):
            raise InvalidPart()
        if parts and len(parts[-1]) < _SMALLEST_PART:
            raise EntityTooSmall()
        parts.append(multipart.parts[number].value)
    if not parts:
        raise MalformedXML()
    return Content(parts[0].folder, tuple(extent for part in parts for extent in part.extents)), None, None


def _no_such_upload(_: MultipartDict, upload_id: str) -> None:
    """Stock moto crashes where S3 returns 404."""
    raise NoSuchUpload(upload_id=upload_id)
