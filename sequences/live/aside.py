"""Commands that are given by the bench's clock, while the step's thread is busy with a capture."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial

from instruments.roles import Block
from sequences.live.session import Session
from sequences.live.stepped_pump import SteppedPump


def aside(session: Session, action: Callable[[], None]) -> threading.Thread:
    """Starts it on a thread of its own, since the read loop cannot wait for an instrument.

    Meanwhile only due blocks are read, so a simulation's clock stands still. An error is a bench fault.
    """

    def run() -> None:
        try:
            if not session.supervisor.fault:
                action()
        except BaseException as error:
            session.supervisor.trip(error)
        finally:
            session.pump.release()

    session.pump.hold()
    return session.pump.start_aside(run)


def join(session: Session, thread: threading.Thread | None) -> None:
    """On the step's thread. Raises the bench's fault, if there is one by then."""
    with session.supervisor.working():
        while thread and thread.is_alive() and not session.supervisor.fault:
            thread.join(0.1)  # In slices, since Windows delivers Ctrl-C only between waits.
    if session.supervisor.fault:
        raise session.supervisor.fault


class TimedSwitches:
    """Switches to each impedance at its time after a start."""

    def __init__(
        self, session: Session, switch: Callable[[complex], None], impedances_pu: Mapping[float, complex]
    ) -> None:
        self._session, self._switch, self._impedances_pu = session, switch, impedances_pu
        self._due: deque[tuple[float, complex]] = deque()
        self.last: threading.Thread | None = None

    def start_at(self, sample: int) -> None:
        start_s = sample / self._session.facts.sample_rate_hz
        self._due = deque((start_s + after_s, z) for after_s, z in sorted(self._impedances_pu.items()))
        while self._due and isinstance(pump := self._session.pump, SteppedPump):
            time_s, to = self._due.popleft()
            pump.call_at(round(time_s * self._session.facts.sample_rate_hz), partial(self._switch, to))

    def see(self, block: Block) -> None:
        """A time that falls within the next block is waited for by the PC's clock."""
        block_s = len(block.raw) / self._session.facts.sample_rate_hz
        now_s = block.first / self._session.facts.sample_rate_hz + block_s
        while self._due and self._due[0][0] < now_s + block_s:
            time_s, impedance_pu = self._due.popleft()
            wall_s = time.monotonic() + time_s - now_s
            self.last = aside(self._session, partial(self._switch_at, wall_s, impedance_pu, self.last))

    def _switch_at(self, wall_s: float, impedance_pu: complex, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()
        time.sleep(max(wall_s - time.monotonic(), 0))
        if not self._session.supervisor.fault:
            self._switch(impedance_pu)
