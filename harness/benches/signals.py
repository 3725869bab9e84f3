"""Turns Ctrl-C and requests to terminate into a shutdown that a second one cannot interrupt."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from harness.system.stop_signals import STOP_SIGNALS, Abort, handling_signals
from sequences.live.supervisor import Supervisor


@contextmanager
def aborting_on_signals(supervisor: Supervisor) -> Iterator[list[Abort]]:
    """Yields the signals that have come. The first is raised at the end, unless something else is."""
    received: list[Abort] = []
    is_own_signal, has_ended = threading.Event(), threading.Event()

    def handle(number: int, frame: FrameType | None) -> None:
        abort = Abort(f"stopped by {signal.Signals(number).name}")
        if is_own_signal.is_set():
            is_own_signal.clear()
        else:
            received.append(abort)
        if supervisor.may_be_interrupted:
            supervisor.trip(abort)
            # Raised inside a driver's library, it could leave a lock held that the shutdown needs.
            if not supervisor.will_notice_a_trip:
                raise abort

    def interrupt() -> None:
        """A signal is what reaches the main thread in a loop or in a sleep."""
        for number in [number for number in STOP_SIGNALS if signal.getsignal(number) is handle][:1]:
            is_own_signal.set()
            signal.raise_signal(number) if sys.platform == "win32" else os.kill(os.getpid(), number)

    def before_windows_ends_it(cause: str) -> None:
        received.append(Abort(f"stopped by {cause}"))
        supervisor.trip(received[0])
        has_ended.wait()

    supervisor.interrupt = interrupt
    with ExitStack() as handlers:
        if sys.platform == "win32":
            from harness.system.windows.session_end import FIRST, delaying_session_end

            handlers.enter_context(delaying_session_end(before_windows_ends_it, FIRST))
        handlers.callback(has_ended.set)
        handlers.enter_context(handling_signals(handle))
        yield received
    if received:
        raise received[0]
