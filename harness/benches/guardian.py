"""The runner's side of the guardian: starts it, and each keeps telling the other that it is alive."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any, Self

from harness.benches.file import BenchDefinition
from harness.benches.lock import locked
from harness.storage.json_text import to_json
from harness.system.processes import python_module, start_detached
from instruments.errors import BenchFault

# Each side counts the beats that the other misses. Counting time would blame the other for its own stall.
BEATS_PER_TIMEOUT = 8
START_S = 60.0
EXIT_S = 2.0
READY, TAKEN_OVER = b"ready", b"taken over"


def guardian_lock(resources: Iterable[str], wait_s: float) -> AbstractContextManager[None]:
    """A guardian holds this for as long as it lives."""
    return locked((f"the guardian of {name}" for name in resources), "guardian", wait_s)


class _Process:
    """One guardian process. It gets JSON lines on its standard input, and answers each with a line."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self.ready, self.has_taken_over, self.has_ended = (threading.Event() for _ in range(3))
        self.unanswered = 0
        console: list[int] = []
        if sys.platform == "win32" and os.isatty(2):
            from harness.system.windows.desktop import console_processes

            console = console_processes()
        self._process = start_detached(
            **python_module("harness.benches.guardian_process"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if console else None,
            bufsize=0,
        )
        threading.Thread(target=self._listen, name="gridbench guardian's replies", daemon=True).start()
        self.send(orders | {"runner": os.getpid(), "console": console})

    def send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # its end is seen in its replies
            self._process.stdin.write(to_json(message).encode() + b"\n")

    def wait_for(self, event: threading.Event) -> bool:
        deadline_s = time.monotonic() + START_S
        while not (event.wait(0.01) or self.has_ended.is_set() or time.monotonic() > deadline_s):
            continue
        return event.is_set()

    def leave(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def end(self, patience_s: float = 0.0) -> None:
        self.has_ended.wait(patience_s)
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as replies:
            for reply in replies:
                self.unanswered = 0
                if reply.strip() == READY:
                    self.ready.set()
                elif reply.strip() == TAKEN_OVER:
                    self.has_taken_over.set()
        self.has_ended.set()
        self._process.wait()


class Guardian:
    """A guardian that dies or hangs is reported to `on_lost`, and replaced."""

    def __init__(self, definition: BenchDefinition, on_lost: Callable[[BenchFault], None]) -> None:
        self._orders = {"path": definition.path.absolute(), "table": definition.file.model_dump()}
        self._beat_s = definition.file.limits.heartbeat_s / BEATS_PER_TIMEOUT
        self._on_lost = on_lost
        self._sending = threading.Lock()
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="gridbench heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._process = _Process(self._orders)
        self._heart.start()
        return self

    def wait_until_ready(self) -> None:
        """It is not before any earlier guardian of these instruments has let them go."""
        if not self._process.wait_for(self._process.ready):
            raise BenchFault("the guardian did not start, so nothing is switched on")

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._heart.join()
        self._process.leave()
        if not self._orders.get("armed"):
            self._process.end(EXIT_S if self._process.ready.is_set() else 0.0)

    def tell(self, **news: Any) -> None:
        """The keys are those of `guardian_process.Orders`."""
        with self._sending:
            self._orders |= news
            self._process.send(news)

    def hand_over(self) -> None:
        """Returns once the guardian is switching the bench off. It then stays, until that is confirmed."""
        self.tell(armed=True, take_over=True)
        while not (process := self._process).wait_for(process.has_taken_over):
            time.sleep(2 * self._beat_s)
            if self._process is process:  # it was not replaced
                return

    def _beat(self) -> None:
        while not (self._leaving.wait(self._beat_s) or self._process.has_taken_over.is_set()):
            process = self._process
            if not process.ready.is_set():
                continue
            if process.has_ended.is_set():
                self._replace("the guardian has gone")
            elif process.unanswered >= BEATS_PER_TIMEOUT:
                self._replace("the guardian has hung")
            else:
                process.unanswered += 1
                self.tell()

    def _replace(self, cause: str) -> None:
        """The shutdown that follows may need a guardian too."""
        if self._process.has_taken_over.is_set():
            return
        self._on_lost(BenchFault(cause))
        self._process.end()
        with self._sending, suppress(OSError):
            lost, self._process = self._process, _Process(self._orders)
            lost.leave()
