"""Pushes and pulls in processes of their own, each killed with SIGKILL just before a chosen step.

A step is a call that opens or changes a file, or opens a connection. Each process is forked from one that has
the client loaded, so it starts in milliseconds.
"""

import json
import os
import signal
import subprocess
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

_STEPS = {"open", "socket.connect", "subprocess.Popen"}
_STEPS |= {f"os.{each}" for each in ("rename", "remove", "rmdir", "mkdir", "symlink", "chmod", "utime")}


class Killable(subprocess.Popen):
    def __init__(self):
        super().__init__([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, url, token, session_id, folder, verb, *arguments, killed_at=None, counting=_STEPS):
        """The report as a dict, with the number of `steps` taken. None if it was killed first."""
        job = [
            url,
            token,
            session_id,
            str(Path(folder).absolute()),
            verb,
            arguments,
            killed_at,
            list(counting),
        ]
        print(json.dumps(job), file=self.stdin, flush=True)
        answer = json.loads(self.stdout.readline())
        assert not isinstance(answer, str), answer
        return answer


def _work(url, token, session_id, folder, verb, arguments, killed_at, counting):
    steps = 0

    def count(event, details):
        nonlocal steps
        # A module that is loaded late is no step of the work.
        if event in counting and not str(details[0]).endswith((".py", ".pyc")):
            if steps == killed_at:
                os.kill(os.getpid(), signal.SIGKILL)
            steps += 1

    workspace = Holdall(url, token).session(session_id).workspace(folder)
    sys.addaudithook(count)
    report = asdict(getattr(workspace, verb)(*arguments))
    killed_at = None
    return report | {"steps": steps}


def _serve():
    for line in sys.stdin:
        if child := os.fork():
            if os.WIFSIGNALED(os.waitpid(child, 0)[1]):
                print("null", flush=True)
            continue
        try:
            answer = _work(*json.loads(line))
        except Exception:
            answer = traceback.format_exc()
        print(json.dumps(answer), flush=True)
        os._exit(0)


if __name__ == "__main__":
    import anyio._backends._asyncio  # noqa: F401
    import httpcore  # noqa: F401

    from holdall import Holdall

    _serve()
