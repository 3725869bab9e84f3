"""Shows a run in its own terminal. One thread does the writing, so a stalled terminal holds up no other."""

import io
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO, cast

from rich.console import Console
from rich.live import Live

from harness.cli.panel import PlainLines, panel_of
from harness.runs.status import RunStatus
from sequences.live.run_events import Emit, Measured, Progress, RunEvent

REFRESH_S = 0.25
MOST_WAITING_WRITES = 100_000
HOW_TO_STOP = "Ctrl-C stops the run and switches the bench off"


@contextmanager
def showing(console: Console, how_to_stop: str) -> Iterator[Callable[[RunStatus], None]]:
    """Yields the function that shows a status: as a panel, or without a terminal as plain lines."""
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        ) as live:
            yield lambda status: live.update(panel_of(status, how_to_stop), refresh=True)
        return
    lines_of = PlainLines()

    def print_lines(status: RunStatus) -> None:
        for line in lines_of(status):
            console.out(line, highlight=False)

    yield print_lines


class _Screen(io.TextIOBase):
    """Stands for the standard streams while the run lasts. A write never waits."""

    encoding = "utf-8"

    def __init__(self, status: RunStatus, stream: TextIO) -> None:
        self._status, self._stream, self._pid = status, stream, os.getpid()
        self._waiting: deque[str] = deque(maxlen=MOST_WAITING_WRITES)
        self._news, self._has_ended, self._has_begun = threading.Event(), False, False
        self.buffer = getattr(stream, "buffer", None)

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError("this stream takes text")
        if os.getpid() != self._pid:  # A fork has no writing thread.
            return os.write(self.fileno(), text.encode(errors="replace"))
        self._waiting.append(text)
        if "\n" in text:
            self._news.set()
        return len(text)

    def see(self, event: RunEvent) -> None:
        self._status.see(event)
        self._has_begun = True
        if not isinstance(event, Measured | Progress):
            self._news.set()

    def end(self) -> None:
        self._has_ended = True
        self._news.set()

    def keep_showing(self) -> None:
        console = Console(file=self._stream)
        with suppress(OSError), showing(console, HOW_TO_STOP) as show:
            is_last = False
            while not is_last:
                self._news.wait(REFRESH_S)
                self._news.clear()
                is_last = self._has_ended
                if text := "".join(self._waiting.popleft() for _ in range(len(self._waiting))):
                    console.out(text.removesuffix("\n"), highlight=False)
                if self._has_begun:
                    show(self._status)


@contextmanager
def run_screen(title: str, virtual: bool, shown: bool = True) -> Iterator[Emit | None]:
    """Yields the reader of the run's events. A bench that prompts its operator needs the terminal itself."""
    if not shown:
        yield None
        return
    screen = _Screen(RunStatus(title=title, virtual=virtual), sys.stderr)
    thread = threading.Thread(target=screen.keep_showing, name="gridbench screen", daemon=True)
    thread.start()
    try:
        with redirect_stdout(cast(TextIO, screen)), redirect_stderr(cast(TextIO, screen)):
            yield screen.see
    finally:
        screen.end()
        thread.join()
