"""Ends a forked child, such as one of multiprocessing, when its runner dies.

It has copies of the runner's locks, of its links to the instruments and of its pipe to the guardian. So it
would hide the runner's death, and keep the guardian from an instrument that takes one client.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.system.stop_signals import STOP_SIGNALS

POLL_S = 0.05
# One entry for each bench that this process has live.
_runners: list[int] = []


@contextmanager
def tying_forks_to_this_process() -> Iterator[None]:
    _runners.append(os.getpid())
    try:
        yield
    finally:
        _runners.pop()


if sys.platform != "win32":

    def _follow(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(POLL_S)
        os.kill(os.getpid(), signal.SIGKILL)

    def _in_child() -> None:
        if _runners:
            # The runner's handlers would shut the bench down from here.
            for number in STOP_SIGNALS:
                if callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_DFL)
            threading.Thread(target=_follow, args=(_runners[-1],), daemon=True).start()
            _runners.append(os.getpid())

    os.register_at_fork(after_in_child=_in_child)
