"""Runs one worker invocation in a process of its own, and prints its time and peak memory."""

import json
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from holdall_service.handlers.worker import handler

if __name__ == "__main__":
    started = time.monotonic()
    handler(json.loads(sys.argv[1]), SimpleNamespace(aws_request_id="lone", function_name="worker"))
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(
        json.dumps(
            {"started": started, "seconds": time.monotonic() - started, "peak_bytes": int(kibibytes) * 1024}
        )
    )
