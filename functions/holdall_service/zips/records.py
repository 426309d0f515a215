"""The records of the zip format (PKWARE's APPNOTE, section 4.3), with zip64 only where a field overflows."""

import stat
import struct
import time
from functools import lru_cache
from typing import NamedTuple

# A field that is all ones means "see the zip64 record", so that value itself overflows.
_FULL_16, _FULL_32 = 0xFFFF, 0xFFFFFFFF
_VERSION, _VERSION_ZIP64 = 20, 45
_MADE_ON_UNIX = 3 << 8
_UTF8_NAME = 1 << 11
_STORED, _DEFLATED = 0, 8
_ZIP64_EXTRA = 1
# DOS dates begin in 1980.
_EARLIEST = 315_532_800

_LOCAL = struct.Struct("<4s5H3I2H")
_CENTRAL = struct.Struct("<4s6H3I5H2I")
_END = struct.Struct("<4s4H2IH")
_END_64 = struct.Struct("<4sQ2H2I4Q")
_LOCATOR_64 = struct.Struct("<4sIQI")


class ZipEntry(NamedTuple):
    name: bytes
    crc32: int
    size: int
    packed_size: int
    deflated: bool
    mode: int
    modified_at: float


def local_header(entry: ZipEntry) -> bytes:
    extra = _zip64_extra(_large_sizes(entry))
    fields = _shared_fields(entry, _VERSION_ZIP64 if extra else _VERSION)
    return _LOCAL.pack(b"PK\3\4", *fields, len(entry.name), len(extra)) + entry.name + extra


def central_record(entry: ZipEntry, offset: int) -> bytes:
    extra = _zip64_extra(_large_sizes(entry) + ([offset] if offset >= _FULL_32 else []))
    version = _VERSION_ZIP64 if extra else _VERSION
    attributes = (stat.S_IFREG | entry.mode) << 16
    lengths = (len(entry.name), len(extra), 0)
    fields = (_MADE_ON_UNIX | version, *_shared_fields(entry, version), *lengths, 0, 0, attributes)
    return _CENTRAL.pack(b"PK\1\2", *fields, min(offset, _FULL_32)) + entry.name + extra


def end_records(*, entries: int, offset: int, size: int) -> bytes:
    """What follows a central directory of that size, at that offset."""
    count = min(entries, _FULL_16)
    end = _END.pack(b"PK\5\6", 0, 0, count, count, min(size, _FULL_32), min(offset, _FULL_32), 0)
    if entries < _FULL_16 and max(offset, size) < _FULL_32:
        return end
    # The record's own size leaves out its first 12 bytes.
    versions = (_MADE_ON_UNIX | _VERSION_ZIP64, _VERSION_ZIP64)
    end_64 = _END_64.pack(b"PK\6\6", _END_64.size - 12, *versions, 0, 0, entries, entries, size, offset)
    return end_64 + _LOCATOR_64.pack(b"PK\6\7", 0, offset + size, 1) + end


def _large_sizes(entry: ZipEntry) -> list[int]:
    """A local header must have both sizes in its zip64 record, or neither."""
    return [entry.size, entry.packed_size] if max(entry.size, entry.packed_size) >= _FULL_32 else []


def _zip64_extra(values: list[int]) -> bytes:
    return struct.pack(f"<2H{len(values)}Q", _ZIP64_EXTRA, 8 * len(values), *values) if values else b""


def _shared_fields(entry: ZipEntry, version: int) -> tuple[int, ...]:
    sizes = (_FULL_32, _FULL_32) if _large_sizes(entry) else (entry.packed_size, entry.size)
    method = _DEFLATED if entry.deflated else _STORED
    return version, _UTF8_NAME, method, *_dos_time(entry.modified_at), entry.crc32, *sizes


@lru_cache(maxsize=16)
def _dos_time(epoch_seconds: float) -> tuple[int, int]:
    year, month, day, hour, minute, second, *_ = time.gmtime(max(epoch_seconds, _EARLIEST))
    return hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day
