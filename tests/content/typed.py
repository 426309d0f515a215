"""Types bytes the way the service does: from their two ends, a name and a declaration."""

from pathlib import Path

from holdall_service.content.media_types import media_type
from holdall_service.content.sniffing import HEAD_BYTES, TAIL_BYTES, sniff

SAMPLES = Path(__file__).with_name("samples")
UNKNOWN = "application/octet-stream"


def type_of(data, name="upload", declared=None):
    return media_type(sniff(data[:HEAD_BYTES], data[-TAIL_BYTES:]), name, declared)


def sample(name):
    return (SAMPLES / name).read_bytes()
