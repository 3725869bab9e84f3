"""An event under test: wider limits for a bounded time, and a device that may fail without being a fault.

The device has failed if it stops, slips a pole or does not recover, and the bench is seen to be in order.
Anything else is a bench fault, as at any other time.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from analysis.arrays import Complexes
from analysis.stimuli.stages import Playable
from instruments.errors import BenchFault, DeviceFailed, FailureCause, Tripped
from instruments.limits import EventLimits, Limits
from instruments.roles import Block
from sequences.live.aside import aside, join
from sequences.live.dispatch import Dispatcher
from sequences.live.grant import check_length
from sequences.live.low_voltage import GAIN_TOLERANCE
from sequences.live.pole_slip import SlipWatch
from sequences.live.power_up import disconnect_device, stop_device
from sequences.live.run_events import LimitsChanged
from sequences.live.session import Session
from sequences.live.setpoints import gentle_return

POLL_S = 0.2
# On top of the event's duration: for a capture's lead-in, and the output's queue.
LEAD_S = 3.0
# On top of the return to nominal and the recovery: for the output's queue, and a disconnection.
CLOSING_S = 15.0
# The device has recovered once it has kept the ordinary limits and its power for this many windows.
RECOVERED_WINDOWS = 5
RECOVERED_PU = 0.1
# After a disconnection, the DC limits' average has to forget the device.
QUIET_WINDOWS = 10

OnFailure = Callable[[str, FailureCause | None], None]


class LiveEvent:
    def __init__(
        self, session: Session, dispatcher: Dispatcher, needed: EventLimits, on_failure: OnFailure
    ) -> None:
        self._session, self._dispatcher, self._on_failure = session, dispatcher, on_failure
        self._times = needed.times(session.bench.limits)
        self._deadline_s = session.bench_time_s + self._times.duration_s + LEAD_S
        facts = session.facts
        self._slip = SlipWatch(facts.rating.f0_hz, facts.sample_rate_hz, session.watch.power_pu.imag)
        self._began_s = self._polled_s = session.bench_time_s
        self._deciding = threading.Lock()
        # A failure that the read loop has seen.
        self._seen: str | None = None
        self._cause: FailureCause | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """However the block ends, either the ordinary limits apply again or the bench is shutting down."""
        session = self._session
        with session.pump.listening(self._see):
            self._apply(session.bench.limits.in_event, in_event=True)
            try:
                try:
                    yield
                except (AssertionError, DeviceFailed):
                    self._end()  # These fail the step, and the run goes on.
                    raise
                self._end()
            except BaseException as error:
                if session.watch.in_event:
                    session.supervisor.trip(error)  # even if the step catches it
                raise

    def admit(self, stimulus: Playable) -> None:
        check_length(stimulus, min(self._times.duration_s, self._deadline_s - self._session.bench_time_s))

    def look(self, found: str | None = None) -> None:
        """On the step's thread, which then knows how the device stands. `found` is a failure that it saw."""
        join(self._session, aside(self._session, partial(self._poll, found)))

    def _apply(self, limits: Limits, in_event: bool) -> None:
        session = self._session
        session.facts = replace(session.facts, limits=limits)
        session.watch.limits, session.watch.in_event = limits, in_event
        session.supervisor.emit(LimitsChanged(in_event))

    def _see(self, block: Block) -> None:
        """On the read loop's thread, so the time is bounded whatever the step does."""
        session = self._session
        if session.bench_time_s > self._deadline_s:
            raise BenchFault(
                f"the event has gone on for longer than its duration_s of {self._times.duration_s:g} s"
            )
        if session.watch.device_connected:
            self._slip.see(session.watch.block_pu, self._dispatcher.impedance_pu)
            if self._slip.has_slipped and not self._seen:
                self._seen, self._cause = "the device lost synchronism", "slipped"
            is_due = self._seen or session.bench_time_s >= self._polled_s + POLL_S
            if is_due and not self._deciding.locked():
                self._polled_s = session.bench_time_s
                aside(session, self._poll)

    def _poll(self, found: str | None = None) -> None:
        session, bench = self._session, self._session.bench
        with self._deciding:
            if not session.watch.device_connected:
                return
            # That would stop the device too, and is an interlock's doing.
            if not bench.contactor.is_closed():
                raise Tripped("the contactor is open")
            if found := self._seen or found or self._find_stop():
                after_s = session.bench_time_s - self._began_s
                self._disconnect()
                session.supervisor.check_source()
                if not session.supervisor.fault:
                    text = f"{found}, and was disconnected {after_s:.1f} s after the event began"
                    self._on_failure(text, self._cause)

    def _find_stop(self) -> str | None:
        bench = self._session.bench
        if bench.roles["device"].needs_operator or bench.device.is_running():
            return None
        self._cause = "tripped"
        return "the device tripped"

    def _disconnect(self) -> None:
        disconnect_device(self._session)

    def _conclude(self) -> None:
        """Afterwards the bench keeps to its ordinary limits, with the device or without it."""
        session = self._session
        session.finish_fade()
        return_s = gentle_return(session.facts.limits, session.stimulus).fade_s
        self._deadline_s = session.bench_time_s + return_s + self._times.recovery_s + CLOSING_S
        self._dispatcher.quieten()
        self.look(self._await_recovery())
        if not session.watch.device_connected:
            self._confirm_source()

    def _end(self) -> None:
        session = self._session
        self._conclude()
        self._apply(session.bench.limits, in_event=False)
        if not session.watch.device_connected and session.bench.roles["device"].needs_operator:
            with session.supervisor.working():
                stop_device(session)  # Nothing automatic waits for a person.
        session.verify()

    def _await_recovery(self) -> str | None:
        """Returns why the device has failed to recover, if it is still connected and has."""
        session = self._session
        powers_pu: deque[complex] = deque(maxlen=RECOVERED_WINDOWS)
        until_s = session.bench_time_s + self._times.recovery_s
        while session.watch.device_connected:
            powers_pu.append(session.measure().power)
            if len(powers_pu) < RECOVERED_WINDOWS:
                continue
            if (lack := self._lack_of_recovery(np.array(powers_pu))) is None:
                break
            if session.bench_time_s >= until_s:
                self._cause = self._cause or "no recovery"
                return f"the device did not recover within {self._times.recovery_s:g} s ({lack})"
        return None

    def _lack_of_recovery(self, powers_pu: Complexes) -> str | None:
        watch, bench = self._session.watch, self._session.bench
        wanted_pu = self._dispatcher.expected_p_pu
        if watch.calm_windows < RECOVERED_WINDOWS:
            return f"it is past limits.{watch.last_passed}"
        if abs(powers_pu.real - wanted_pu).max() > RECOVERED_PU:
            furthest_pu = powers_pu.real[abs(powers_pu.real - wanted_pu).argmax()]
            return f"it gives {furthest_pu:.2f} pu in place of {wanted_pu:.2f} pu"
        if np.ptp(powers_pu.imag) > RECOVERED_PU:
            return "its reactive power is not steady"
        with self._session.supervisor.working():
            if not (bench.roles["device"].needs_operator or bench.device.is_synchronised()):
                return "it is not synchronised"
        return None

    def _confirm_source(self) -> None:
        """The wider limits may have hidden that it was the source that failed."""
        session = self._session
        for _ in range(QUIET_WINDOWS):
            levels_pu = abs(session.measure().voltages)
            if session.watch.calm_windows and abs(levels_pu - 1).max() < 2 * GAIN_TOLERANCE:
                return
        shown = ", ".join(f"{level_pu:.2f}" for level_pu in levels_pu)
        raise Tripped(f"with the device disconnected, the bench is not back to normal (voltages {shown} pu)")
