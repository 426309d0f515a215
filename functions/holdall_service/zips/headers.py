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
_DOS_FOLDER = 0x10
_ZIP64_EXTRA, _NTFS_EXTRA, _TIMESTAMP_EXTRA = 0x0001, 0x000A, 0x5455
# In seconds of Unix time: DOS dates run from 1980 to 2107, and NTFS counts from 1601.
_FIRST_DOS_TIME, _LAST_DOS_TIME = 315_532_800, 4_354_819_199
_NTFS_EPOCH = -11_644_473_600

_LOCAL = struct.Struct("<4s5H3I2H")
_CENTRAL = struct.Struct("<4s6H3I5H2I")
_TIMESTAMP = struct.Struct("<2HBI")
_NTFS_TIMES = struct.Struct("<2H4x2HQ16x")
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
    """With the file's type, as in `st_mode`."""
    modified_ns: int


def member_records(entry: ZipEntry, offset: int) -> tuple[bytes, bytes]:
    """The local header of a member at that offset, and its record in the central directory."""
    name, crc32, size, packed_size, deflated, mode, modified_ns = entry
    dos_time, dos_date, timestamp = _whole_second_fields(modified_ns // 10**9)
    # A local header must have both sizes in its zip64 record, or neither.
    large = [size, packed_size] if size >= _FULL_32 or packed_size >= _FULL_32 else []
    sizes = (_FULL_32, _FULL_32) if large else (packed_size, size)
    shared = (_UTF8_NAME, _DEFLATED if deflated else _STORED, dos_time, dos_date, crc32, *sizes, len(name))

    extra = _zip64_extra(large) + timestamp
    header = _LOCAL.pack(b"PK\3\4", _VERSION_ZIP64 if large else _VERSION, *shared, len(extra)) + name + extra

    if offset >= _FULL_32:
        large, offset = [*large, offset], _FULL_32
    extra = _zip64_extra(large) + timestamp + _ntfs_extra(modified_ns)
    version = _VERSION_ZIP64 if large else _VERSION
    attributes = mode << 16 | (_DOS_FOLDER if stat.S_ISDIR(mode) else 0)
    record = _CENTRAL.pack(
        b"PK\1\2", _MADE_ON_UNIX | version, version, *shared, len(extra), 0, 0, 0, attributes, offset
    )
    return header, record + name + extra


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


def _zip64_extra(values: list[int]) -> bytes:
    return struct.pack(f"<2H{len(values)}Q", _ZIP64_EXTRA, 8 * len(values), *values) if values else b""


@lru_cache(maxsize=16)
def _whole_second_fields(seconds: int) -> tuple[int, int, bytes]:
    """The DOS time and date, which name no zone, and Info-ZIP's extended timestamp, which is in UTC.

    A time that a field cannot hold becomes the nearest that it can, so no two files change order.
    """
    year, month, day, hour, minute, second, _, _, _ = time.gmtime(
        min(max(seconds, _FIRST_DOS_TIME), _LAST_DOS_TIME)
    )
    # The flag 1 means "time of modification". bsdtar reads it as unsigned, and would take 1969 for 2106.
    timestamp = _TIMESTAMP.pack(_TIMESTAMP_EXTRA, _TIMESTAMP.size - 4, 1, min(max(seconds, 0), _FULL_32))
    return hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day, timestamp


def _ntfs_extra(modified_ns: int) -> bytes:
    """Any time, to 100 ns, for 7-Zip. Tag 1 has three times, of which the two that are zero are unknown."""
    ticks = modified_ns // 100 - _NTFS_EPOCH * 10**7
    return _NTFS_TIMES.pack(_NTFS_EXTRA, _NTFS_TIMES.size - 4, 1, 24, ticks)
