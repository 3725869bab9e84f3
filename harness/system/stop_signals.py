"""The signals that ask a process to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
STOP_SIGNALS = [signal.Signals[name] for name in _NAMES if hasattr(signal, name)]


class Abort(KeyboardInterrupt):
    """A signal ended the run. No `except Exception` in a user's step can swallow it."""


@contextmanager
def handling_signals(handle: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    # Only the main thread may set handlers. Elsewhere the guardian is what answers a signal.
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handle)
        for number in (STOP_SIGNALS if on_main_thread else ())
        if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
