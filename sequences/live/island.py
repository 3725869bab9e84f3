"""Islands the device with the load and the second unit, and brings the bench back to the grid.

An island is never joined to the grid again. Both units are stopped, and the breaker closes onto a dead bus.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from analysis.stimuli.stimulus import Stimulus
from instruments.errors import BenchFault, Tripped
from instruments.limits import EventLimits
from instruments.optional import HasStartDelay, has
from instruments.roles import Block
from sequences.live.aside import aside, join
from sequences.live.breaker import close_breaker, require_dead_bus
from sequences.live.dispatch import Dispatcher, DispatchNotReached
from sequences.live.event import CLOSING_S, LiveEvent, OnFailure
from sequences.live.limit_watch import WINDOW_S
from sequences.live.low_voltage import CHECK_VOLTAGE_PU
from sequences.live.run_events import Switched
from sequences.live.session import NOMINAL, Session
from sequences.live.shutdown import DECAY_S, open_switch, switch_of
from sequences.procedure import IslandSetUp

# No sensor sees the second unit, so its references move in small steps.
MOVE_PU = 0.2
MOVE_S = 0.3
# It is then given this many of the device's time constants to come to rest.
TIME_CONSTANTS = 4


class IslandEvent(LiveEvent):
    """Off the grid, only the two units make the voltage. So a limit that is passed is their failure."""

    def __init__(
        self, session: Session, dispatcher: Dispatcher, needed: EventLimits, on_failure: OnFailure
    ) -> None:
        super().__init__(session, dispatcher, needed, on_failure)
        self._dead_by_s = math.inf

    def open_breaker(self) -> bool:
        """From any thread. It does not if the device has failed already."""
        session, breaker = self._session, self._session.bench.roles["grid_breaker"]
        with self._deciding:
            if not session.watch.device_connected:
                return False
            # An island can collapse before the breaker has confirmed.
            session.watch.on_excess, session.timing.sees_source = self._see_excess, False
            session.supervisor.breaker_is_closed = False
        open_switch(breaker.set_closed, breaker.is_closed)
        session.supervisor.emit(Switched("grid_breaker", False))
        return True

    def _see_excess(self, what: str) -> None:
        self._seen = self._seen or f"the island collapsed ({what})"

    def _see(self, block: Block) -> None:
        super()._see(block)
        if self._session.bench_time_s >= self._dead_by_s:
            require_dead_bus(self._session, "with both units stopped. Check that the grid breaker has opened")
            self._session.watch.on_excess = None

    def _find_stop(self) -> str | None:
        found = super()._find_stop()
        if found or self._session.bench.roles["second_unit"].is_running():
            return found
        if self._session.supervisor.breaker_is_closed:
            raise Tripped("the second unit has stopped")
        return "the island collapsed (the second unit tripped)"

    def _disconnect(self) -> None:
        """Both at once, or the one that is left would carry the whole load."""
        session = self._session
        stopping = aside(session, partial(_stop_second_unit, session))
        super()._disconnect()
        stopping.join()
        if not session.supervisor.breaker_is_closed:
            self._dead_by_s = session.bench_time_s + DECAY_S

    def _conclude(self) -> None:
        session = self._session
        self._deadline_s = session.bench_time_s + CLOSING_S
        self.look()
        join(session, aside(session, self._end_island))
        session.wait(DECAY_S + 3 * WINDOW_S)
        session.watch.on_excess = None

    def _end_island(self) -> None:
        with self._deciding:
            if self._session.watch.device_connected:
                self._disconnect()


@contextmanager
def island_set_up(session: Session, dispatcher: Dispatcher, set_up: IslandSetUp) -> Iterator[None]:
    """On the grid, with the load on and both units dispatched. Afterwards those two are off again."""
    supervisor, dispatch_pu, load = session.supervisor, dispatcher.dispatch_pu, session.bench.roles["load"]
    try:
        supervisor.switch_on("load", lambda _: load.set_load(set_up.load_pu))
        # The second unit is a copy, so what gives the device a dispatch gives it the same.
        dispatcher.prepare(set_up.second_p_pu, 0.0, 0j)
        _start_second_unit(session, dispatcher)
        dispatcher.prepare(dispatch_pu.real, dispatch_pu.imag, 0j)
        with supervisor.working():
            if not load.is_loaded():
                raise BenchFault(
                    "the load reads back as off after the command to switch it on. Check the load"
                )
        yield
    except DispatchNotReached:
        _clear_bus(session)  # The bench goes on.
        raise
    except BaseException as error:
        supervisor.trip(error)  # even if the step catches it
        raise
    _clear_bus(session)
    _return_to_grid(session)


def _start_second_unit(session: Session, dispatcher: Dispatcher) -> None:
    """At the references that the device has now."""
    supervisor, second, steering = session.supervisor, session.bench.roles["second_unit"], dispatcher.steering
    no_load, wanted = steering.no_load, steering.references
    allowed_s = second.start_up.start_timeout_s + (second.start_delay_s if has(second, HasStartDelay) else 0)
    supervisor.operate(second.set_references, no_load.real, no_load.imag)
    supervisor.second_may_run = True
    supervisor.switch_on("second_unit", second.set_running)
    deadline_s = session.bench_time_s + allowed_s
    with supervisor.working():
        while not (second.is_running() and second.is_synchronised()):
            if session.bench_time_s > deadline_s:
                raise BenchFault(
                    f"the second unit has not started and synchronised within {allowed_s:g} s. If it has a "
                    "longer timer, raise its start_timeout_s"
                )
            session.wait(WINDOW_S)
    moves = max(math.ceil(abs(wanted.real) / MOVE_PU), 1)
    # From no load again, since a start can bring back references that it had stored.
    for move in range(moves + 1):
        references = no_load + (wanted - no_load) * move / moves
        supervisor.operate(second.set_references, references.real, references.imag)
        session.wait(MOVE_S)
    session.wait(TIME_CONSTANTS * steering.time_constant_s)


def _stop_second_unit(session: Session) -> None:
    second = session.bench.roles["second_unit"]
    open_switch(second.set_running, second.is_running)
    session.supervisor.second_may_run = False
    session.supervisor.emit(Switched("second_unit", False))


def _clear_bus(session: Session) -> None:
    supervisor = session.supervisor
    try:
        with supervisor.working():
            if supervisor.second_may_run:
                _stop_second_unit(session)
            open_switch(*switch_of(session.bench, "load"))
    except BenchFault as fault:
        supervisor.trip(fault)
        raise
    supervisor.emit(Switched("load", False))


def _return_to_grid(session: Session) -> None:
    if session.supervisor.breaker_is_closed:
        return  # The device failed before it was islanded.
    # At low voltage, so that nothing on the bus draws an inrush.
    session.play_unchecked(Stimulus(voltage_pu=CHECK_VOLTAGE_PU))
    session.finish_fade()
    close_breaker(session)
    session.timing.sees_source = True
    session.play_unchecked(NOMINAL)
    session.finish_fade()
    session.verify()
