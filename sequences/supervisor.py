"""Owns the shutdown: armed before anything is switched on, and set off by any fault on any thread."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from instruments.errors import BenchFault
from instruments.roles import Source
from sequences.bench import Bench
from sequences.pump import Pump
from sequences.shutdown import alarm, shut_down

POLL_S = 0.2
# A backstop: drivers have shorter time-outs of their own.
STALLED_STREAM_S = 10.0


class SourceTripped(BenchFault):
    """A protection of the source has acted."""


def refuse_if_tripped(source: Source) -> None:
    if trips := source.trips():
        raise SourceTripped(f"the source's protection has tripped ({', '.join(trips)}): clear it by hand")


class Supervisor:
    def __init__(self, bench: Bench, warn: Callable[[str], None]) -> None:
        self.fault: BaseException | None = None
        self.pump: Pump | None = None
        self.source_is_on = False
        self._bench, self._warn = bench, warn
        self._tripped = threading.Event()
        self._finished = threading.Event()
        self._problems = ["the shutdown did not finish"]
        self._switched_on_late = self._is_finishing = False
        self._idle_since_s: float | None = time.monotonic()
        self._poller = threading.Thread(target=self._poll, name="gridbench source watch", daemon=True)

    def arm(self) -> None:
        # Not a daemon: the interpreter does not exit before the bench is off.
        threading.Thread(target=self._guard, name="gridbench shutdown").start()
        self._poller.start()

    def trip(self, fault: BaseException) -> None:
        """Starts the shutdown and returns at once."""
        self.fault = self.fault or fault
        self._tripped.set()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Around everything that the sequence asks of the bench. Nothing is allowed after a trip."""
        if self.fault:
            raise self.fault
        outer, self._idle_since_s = self._idle_since_s, None
        try:
            yield
        finally:
            self._idle_since_s = None if outer is None else time.monotonic()

    def switch_on(self, switch: Callable[[bool], None]) -> None:
        self.operate(switch, True)

    def operate(self, action: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """For a driver's call that may switch something on."""
        with self.working():
            try:
                return action(*arguments, **keywords)
            finally:
                # The shutdown may have passed this switch already.
                self._switched_on_late |= self._tripped.is_set()

    def check_source(self) -> None:
        refuse_if_tripped(self._bench.source)
        if self.source_is_on and not self._bench.source.output_is_on():
            raise BenchFault("the source's output is off")

    @property
    def may_be_interrupted(self) -> bool:
        """Before the shutdown, and after one that the sequence has not noticed."""
        return not self._is_finishing and (self.fault is None or self._finished.is_set())

    def finish(self) -> list[str]:
        """Shuts down, unless that has begun, and returns what could not be confirmed."""
        self._is_finishing = True
        self.trip(BenchFault("the bench has been shut down"))
        while not self._finished.wait(0.1):
            continue
        if self._switched_on_late:
            self._shut_down()
        if self._poller.is_alive():
            self._poller.join(1.0)
        return self._problems

    def _guard(self) -> None:
        try:
            while not self._tripped.wait(POLL_S):
                self._check_progress()
            self._shut_down()
        finally:
            self._finished.set()

    def _check_progress(self) -> None:
        idle_since_s, idle_s, now_s = self._idle_since_s, self._bench.limits.idle_s, time.monotonic()
        if not threading.main_thread().is_alive():
            self.trip(BenchFault("the program ended with the bench on"))
        elif self.pump and now_s - self.pump.last_turn_s > STALLED_STREAM_S:
            self.trip(BenchFault(f"no samples have come for {STALLED_STREAM_S:g} s"))
        elif idle_since_s is not None and now_s - idle_since_s > idle_s:
            self.trip(BenchFault(f"the sequence has hung: nothing asked within limits.idle_s = {idle_s:g}"))

    def _poll(self) -> None:
        while not self._tripped.wait(POLL_S):
            try:
                if self.source_is_on and not self._bench.roles["source"].needs_operator:
                    self.check_source()
            except Exception as error:
                self.trip(error)

    def _shut_down(self) -> None:
        fault, pump = self.fault, self.pump
        assert fault is not None
        self._problems = shut_down(self._bench, lambda: pump.stop(fault, wait_s=1.0) if pump else None)
        if self._problems:
            self._warn(alarm(self._problems))
