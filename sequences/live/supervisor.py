"""Owns the shutdown: armed before anything is switched on, and set off by any fault on any thread."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from instruments.errors import BenchFault, Tripped
from instruments.roles import Source
from sequences.live.bench import Bench
from sequences.live.pump import Pump
from sequences.live.run_events import Emit, Switch, Switched, unheard
from sequences.live.shutdown import Shutdown, alarm

POLL_S = 0.2
# A backstop: drivers have shorter time-outs of their own.
STALLED_STREAM_S = 10.0
# How long a sequence may go on after the shutdown, before it is interrupted.
NOTICE_S = 3.0

# Returns a reason to shut down, or None.
Watch = Callable[[], BaseException | None]


class SourceTripped(Tripped):
    """A protection of the source has acted."""


def refuse_if_tripped(source: Source) -> None:
    if trips := source.trips():
        raise SourceTripped(f"the source's protection has tripped ({', '.join(trips)}): clear it by hand")


def trip_of(source: Source) -> SourceTripped | None:
    """For after a shutdown, when a source that does not answer is no further fault."""
    try:
        refuse_if_tripped(source)
    except BenchFault as fault:
        return fault if isinstance(fault, SourceTripped) else None
    return None


class Custodian(Protocol):
    """Is told from the shutdown's own thread, since the sequence's thread may be stuck."""

    def note_trip(self, fault: Tripped) -> None:
        """Comes before the shutdown, so it must not wait for anything."""

    def raise_alarm(self, problems: Sequence[str]) -> None:
        """The shutdown goes on trying until this returns."""


class Supervisor:
    def __init__(
        self,
        bench: Bench,
        warn: Callable[[str], None],
        custodian: Custodian | None = None,
        emit: Emit = unheard,
    ) -> None:
        self.emit = emit
        self.fault: BaseException | None = None
        self.pump: Pump | None = None
        self.source_is_on = self.has_switched_on = False
        self.breaker_is_closed = self.second_may_run = False
        # Interrupts a sequence that does not notice the shutdown.
        self.interrupt: Callable[[], None] = lambda: None
        self._bench, self._warn, self._custodian = bench, warn, custodian
        self._tripped = threading.Event()
        self._finished = threading.Event()
        self._noticed = threading.Event()
        self._problems: list[str] | None = None
        self._switched_on_late = False
        self._idle_since_s: float | None = time.monotonic()
        self._watches: tuple[Watch, ...] = (self._lack_of_progress,)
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
    def watching(self, watch: Watch) -> Iterator[None]:
        """Within the block, the watch is asked several times a second, whatever the sequence is doing."""
        outer, self._watches = self._watches, (*self._watches, watch)
        try:
            if fault := watch():
                self.trip(fault)
            yield
        finally:
            self._watches = outer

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

    def switch_on(self, name: Switch, switch: Callable[[bool], None]) -> None:
        self.has_switched_on = True
        self.emit(Switched(name, True))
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
            raise Tripped("the source's output is off")
        # Each flag is read again, since the step may have switched while the instrument was asked.
        breaker, second = self._bench.roles.get("grid_breaker"), self._bench.roles.get("second_unit")
        if breaker and self.breaker_is_closed and not breaker.is_closed() and self.breaker_is_closed:
            raise Tripped("the grid breaker is open")
        if second and not self.second_may_run and second.is_running() and not self.second_may_run:
            raise Tripped("the second unit has started by itself: switch off its automatic start")

    @property
    def may_be_interrupted(self) -> bool:
        """Before the shutdown, and after one that the sequence has not noticed."""
        return not self._noticed.is_set() and (self.fault is None or self._finished.is_set())

    @property
    def will_notice_a_trip(self) -> bool:
        """The sequence is in a call to the bench, which ends by itself, unless it waits for an operator."""
        return self._idle_since_s is None and not (self._finished.is_set() or self._bench.manual_instruments)

    def finish(self) -> list[str]:
        """Shuts down, unless that has begun, and returns what could not be confirmed."""
        self._noticed.set()
        self.trip(BenchFault("the bench has been shut down"))
        while not self._finished.wait(0.1):
            continue
        if self._switched_on_late:
            self._shut_down()
        if self._poller.is_alive():
            self._poller.join(1.0)
        return ["the shutdown did not finish"] if self._problems is None else self._problems

    def _guard(self) -> None:
        try:
            while not self._tripped.wait(POLL_S):
                for fault in filter(None, (watch() for watch in self._watches)):
                    self.trip(fault)
            if self._custodian and isinstance(self.fault, Tripped) and self.has_switched_on:
                self._custodian.note_trip(self.fault)
        except Exception as error:
            self.trip(error)
        try:
            self._shut_down()
        finally:
            self._finished.set()
        while threading.main_thread().is_alive() and not self._noticed.wait(NOTICE_S):
            self.interrupt()

    def _lack_of_progress(self) -> BenchFault | None:
        idle_since_s, idle_s, now_s = self._idle_since_s, self._bench.limits.idle_s, time.monotonic()
        if not threading.main_thread().is_alive():
            return BenchFault("the program ended with the bench on")
        if self.pump and now_s - self.pump.last_turn_s > STALLED_STREAM_S:
            return BenchFault(f"no samples have come for {STALLED_STREAM_S:g} s")
        if idle_since_s is not None and now_s - idle_since_s > idle_s:
            return BenchFault(
                f"the sequence has hung: the step has not used the bench for limits.idle_s = {idle_s:g} s. "
                "Raise that limit if the step needs the time"
            )
        return None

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
        with Shutdown(self._bench, lambda: pump.stop(fault, wait_s=1.0) if pump else None) as shutdown:
            problems = shutdown.run()
            # An alarm stands, even if a second shutdown is confirmed.
            self._problems = problems or self._problems or []
            if problems and self._custodian:
                self._custodian.raise_alarm(problems)
        if problems:
            self._warn(alarm(problems))
