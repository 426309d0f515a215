"""Running a command as if `holdall` were not between it and its caller."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from holdall.cli.output import complain

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


def run_child(command: Sequence[str], folder: Path) -> int:
    """The exit status as a shell gives it: 127 if it is not found, and 128 + n after signal n."""
    import subprocess

    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if child is None:
            early.append(number)
        # A terminal sends these to the child itself.
        elif not (signal.Signals(number).name in _FROM_THE_KEYBOARD and _in_the_foreground()):
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # One that our caller ignores, as nohup does, stays ignored in the child.
    before = {
        each: signal.signal(each, pass_on) for each in numbers if signal.getsignal(each) != signal.SIG_IGN
    }
    try:
        child = subprocess.Popen(command, cwd=folder, env=os.environ | {"PWD": str(folder.resolve())})
        for number in early:
            child.send_signal(number)
        status = child.wait()
    except OSError as error:
        complain(f"Cannot run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _in_the_foreground() -> bool:
    for descriptor in range(3):
        with suppress(OSError, AttributeError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
