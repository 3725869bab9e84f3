"""What a run says of itself while it goes on, and the queue that keeps a reader from holding it up."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from analysis.judging.checks import Check, Measurement, Verdict

MOST_WAITING = 1000
_LATEST_EVERY_S = 0.05
# How long a reader gets for the last events.
DRAIN_S = 2.0

Switch = Literal["source", "contactor", "device", "grid_breaker", "load", "second_unit"]


@dataclass(frozen=True)
class Switched:
    """On comes before the command, and off after it is confirmed."""

    switch: Switch
    on: bool


@dataclass(frozen=True)
class ImpedanceSwitched:
    impedance_pu: complex


@dataclass(frozen=True)
class LimitsChanged:
    """An event under test has begun or ended."""

    in_event: bool


@dataclass(frozen=True)
class Measured:
    """Over one window of the limit watch."""

    bench_time_s: float
    voltage_pu: float  # the mean of the phases' rms
    current_pu: float  # the highest phase's rms
    p_pu: float
    q_pu: float
    frequency_hz: float | None  # None with too little voltage
    nearest_limit: str
    headroom: float  # the share of that limit that is not used


@dataclass(frozen=True)
class Progress:
    """In planned bench time."""

    done_s: float
    total_s: float


@dataclass(frozen=True)
class StepStarted:
    index: int
    name: str
    planned_s: float


@dataclass(frozen=True)
class Checked:
    """A step has called `rig.check`."""

    measurement: Measurement


@dataclass(frozen=True)
class DeviceDisconnected:
    cause: str


@dataclass(frozen=True)
class StepEnded:
    """`error` says why a step did not finish. The verdict is None if nothing was judged."""

    index: int
    name: str
    verdict: Verdict | None
    checks: tuple[Check, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class ShutDown:
    """With no problems, every switch is confirmed off."""

    fault: str | None
    problems: tuple[str, ...]


@dataclass(frozen=True)
class Dropped:
    """The reader was too slow, and this many older events are lost."""

    count: int


RunEvent = (
    Switched
    | ImpedanceSwitched
    | LimitsChanged
    | Measured
    | Progress
    | StepStarted
    | Checked
    | DeviceDisconnected
    | StepEnded
    | ShutDown
    | Dropped
)
Emit = Callable[[RunEvent], None]


def unheard(event: RunEvent) -> None:
    """For a run that nobody follows."""


class EventQueue:
    """A new `Measured` or `Progress` replaces one that is waiting, so these never push the others out."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[RunEvent] = deque(maxlen=MOST_WAITING)
        self._latest: dict[type, RunEvent] = {}
        self._dropped, self._is_closed = 0, False

    def put(self, event: RunEvent) -> None:
        """Never waits for the reader."""
        with self._changed:
            if isinstance(event, Measured | Progress):
                self._latest[type(event)] = event
            else:
                if isinstance(event, ShutDown):
                    self._latest.clear()  # They are of the live bench, and would come after it.
                self._dropped += len(self._waiting) == MOST_WAITING
                self._waiting.append(event)
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def take(self) -> list[RunEvent]:
        """Waits for some events. There are none once the queue is closed and empty."""
        with self._changed:
            # A simulation measures hundreds of times a second, so those events wake no thread.
            while not self._changed.wait_for(lambda: self._waiting or self._is_closed, _LATEST_EVERY_S):
                if self._latest:
                    break
            lost = [Dropped(self._dropped)] if self._dropped else []
            events = [*lost, *self._waiting, *self._latest.values()]
            self._waiting.clear()
            self._latest.clear()
            self._dropped = 0
        return events


@contextmanager
def delivering(reader: Emit | None, warn: Callable[[str], None]) -> Iterator[Emit]:
    """Yields the function that emits. The reader is called on a thread of its own, and may hang or fail."""
    if reader is None:
        yield unheard
        return
    queue = EventQueue()

    def deliver() -> None:
        try:
            while events := queue.take():
                for event in events:
                    reader(event)
        except Exception as error:
            with suppress(OSError):
                warn(f"The reader of the run's events has failed, and the run goes on: {error!r}")

    thread = threading.Thread(target=deliver, name="gridbench events", daemon=True)
    thread.start()
    try:
        yield queue.put
    finally:
        queue.close()
        thread.join(DRAIN_S)
