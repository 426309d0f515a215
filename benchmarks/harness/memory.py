"""This process's peak memory."""

import re
from pathlib import Path


def peak_bytes() -> int:
    # getrusage would report the parent's peak if that is higher.
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
