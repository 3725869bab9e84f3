"""Sends the device its references, and watches what its power does after each change.

P is the real part of every complex number here. The imaginary part is Q, or the reference that moves Q.
"""

import math
from collections.abc import Callable

import numpy as np

from instruments.errors import BenchFault
from instruments.optional import active_range_pu
from sequences.live.session import Phasors, Session
from sequences.live.trend import LEAST_WINDOWS, Trend, trend

# A device may ignore a small change, for its dead band or its rounding. This long without an answer says so.
RESPONSE_S = 3.0
# It has to answer a change of P that is this large, and is given this long.
CLEAR_MOVE_PU = 0.04
LONGEST_DELAY_S = 30.0
# A smaller change of power is taken for no change.
RESOLUTION_PU = 0.002
# What counts as rest is a drift that would add up to little in this time, at the least.
CREEP_S = 10.0
SLOWEST_LOOP_S = 20.0
# A swing of this rms that has lasted this long, and hardly shrinks, will not end.
LASTING_SWING_PU = 0.005
LASTING_SWING_S = 60.0
_WINDOWS_PER_ASKING = 20


class NotReached(BenchFault):
    """The device does not do what its references ask. Nothing else is wrong with the bench."""


class Steering:
    """Has the latest measurement, and what the windows since the last change say about the ones to come."""

    def __init__(self, session: Session, idle: Phasors) -> None:
        self._session, self._device = session, session.bench.device
        self.by_voltage = self._device.reactive_kind == "voltage"
        # A stiff device would drive a large current against a source that is a little off.
        self.no_load = self.within_ranges(complex(0, abs(idle.voltage) if self.by_voltage else 0))
        self.references = self.no_load
        self._take(idle)
        self._measured_s = -math.inf
        # What the device has shown of itself: how late it acts, and how slowly.
        self._delay_s = self._time_constant_s = 0.0
        self._deadline_s = math.inf
        self._restart()

    def start_time_out(self) -> None:
        self._deadline_s = self._session.bench_time_s + self._session.bench.start_up.dispatch_timeout_s

    def send(self) -> None:
        with self._session.supervisor.working():
            self._device.set_references(self.references.real, self.references.imag)

    def start_at_no_load(self) -> None:
        """For a device that is about to be started."""
        self.references, self._measured_s = self.no_load, -math.inf
        self.send()

    def repeat(self) -> None:
        """A start can bring back references that the device had stored. An operator is not asked twice."""
        if not self._session.bench.roles["device"].needs_operator:
            self.send()

    def look_afresh(self) -> None:
        """Forgets the windows so far, unless they reach up to now."""
        if self._session.bench_time_s > self._measured_s:
            self._look()
            self._restart()

    def _restart(self) -> None:
        self._started_s, self._powers = self._session.bench_time_s, list[complex]()
        self._before, self._creep_per_s, self._unsettled_pu = self.power, 0.0, 0.0
        self._change, self._answered_s = 0j, 0.0
        self.trend = Trend(self.power, 0j, 0j, 0j)

    def within_ranges(self, references: complex) -> complex:
        spans = active_range_pu(self._device), self._device.reactive_range_pu
        parts = zip((references.real, references.imag), spans, strict=True)
        return complex(*(min(max(part, span[0]), span[1]) for part, span in parts))

    def move_to(self, references: complex) -> None:
        creep_per_s, unsettled_pu = abs(self.trend.slope_per_s.imag), self.unsettled.imag
        change, self.references = references - self.references, references
        self.send()
        self._restart()
        self._change, self._answered_s = change, math.inf
        self._creep_per_s, self._unsettled_pu = creep_per_s, unsettled_pu

    def watch_until(self, is_done: Callable[[], bool], guard: Callable[[], None] = lambda: None) -> None:
        """`guard` sees every window. `is_done` sees those from when the device has had time to act."""
        while not (self._has_had_time() and is_done()):
            if self._session.bench_time_s > self._deadline_s:
                allowed_s = self._session.bench.start_up.dispatch_timeout_s
                raise NotReached(
                    f"its power has not settled within its dispatch_timeout_s of {allowed_s:g} s"
                )
            self._measure()
            guard()
            if len(self._powers) % _WINDOWS_PER_ASKING == 0:
                self._session.verify()  # A device that has stopped would be waited for until the time-out.
        self._time_constant_s = max(self._time_constant_s, self._rise_time_s())

    @property
    def time_constant_s(self) -> float:
        """The slowest that the device has shown, with its delay."""
        return self._time_constant_s + self._delay_s

    def expect_slowness(self) -> None:
        self._time_constant_s = SLOWEST_LOOP_S

    @property
    def response(self) -> complex:
        return self.power - self._before

    @property
    def peak_response(self) -> complex:
        changes = np.array(self._powers) - self._before
        return complex(np.abs(changes.real).max(), np.abs(changes.imag).max())

    @property
    def background_pu(self) -> float:
        """How far Q might have moved since the last change, had there been none."""
        return RESOLUTION_PU + max(self._unsettled_pu, self._creep_per_s * self.elapsed_s / 2)

    @property
    def elapsed_s(self) -> float:
        return self._session.bench_time_s - self._started_s

    @property
    def unsettled(self) -> complex:
        """How far P and Q may yet go: a lag's drift times its time constant, and a swing's peak."""
        horizon_s = max(self.elapsed_s / 4, self._time_constant_s)
        return self.trend.drift_per_s * horizon_s + math.sqrt(2) * self.trend.swing

    @property
    def rise(self) -> complex:
        """Where the slope leads, in twice the time so far.

        For a ramp, or a lag that has only begun, this is twice the response. So it tells them from rest.
        """
        return self.trend.slope_per_s * max(2 * self.elapsed_s, self._time_constant_s)

    @property
    def creep_s(self) -> float:
        """How long a drift is taken to go on, since a slow loop can hide behind a quick response."""
        return max(2 * self.elapsed_s, self._time_constant_s, CREEP_S)

    def is_at_rest(self, within_pu: float = 2 * RESOLUTION_PU) -> bool:
        return largest(self.trend.drift_per_s) * self.creep_s < within_pu

    def _look(self) -> None:
        self._take(self._session.measure())
        self._measured_s = self._session.bench_time_s

    def _take(self, measured: Phasors) -> None:
        self.measured, self.power, self.voltage_pu = measured, measured.power, abs(measured.voltage)
        self.current_pu = abs(self.power) / self.voltage_pu

    def _measure(self) -> None:
        self._look()
        self._powers.append(self.power)
        if math.isinf(self._answered_s) and self._has_answered():
            self._answered_s = self.elapsed_s * (1 - 1 / len(self._powers))
            self._delay_s = max(self._delay_s, min(self._answered_s, self._patience_s))
        if len(self._powers) >= LEAST_WINDOWS:
            self.trend = trend(self._powers, self.elapsed_s / len(self._powers))
            self.power = self.trend.level
        if self.elapsed_s > LASTING_SWING_S:
            self._refuse_lasting_swing()

    def _rise_time_s(self) -> float:
        """To 63 % of the response so far. That is a lag's time constant, and about a swing's 1 / omega."""
        changes = np.array(self._powers) - self._before
        sizes = np.abs(changes.real if self._change.real else changes.imag)
        if not self._change or math.isinf(self._answered_s) or sizes[-1] < 2 * RESOLUTION_PU:
            return 0.0
        windows = int(np.argmax(sizes > (1 - 1 / math.e) * sizes[-1])) + 0.5
        return min(windows / len(sizes) * self.elapsed_s, SLOWEST_LOOP_S)

    def _has_answered(self) -> bool:
        if self._change.real:
            return abs(self.response.real / self._change.real) > 1 / 5
        return abs(self.response.imag) > self.background_pu

    @property
    def _patience_s(self) -> float:
        return LONGEST_DELAY_S if abs(self._change.real) >= CLEAR_MOVE_PU else RESPONSE_S

    def _has_had_time(self) -> bool:
        """Or the wait for the device to act would pass for rest."""
        late_s = max(self._delay_s if self._change else 0.0, min(self._answered_s, self._patience_s / 2))
        is_awaited = math.isinf(self._answered_s) and self.elapsed_s < self._patience_s
        return len(self._powers) >= LEAST_WINDOWS and self.elapsed_s >= 2 * late_s and not is_awaited

    def _refuse_lasting_swing(self) -> None:
        swing_pu, step_s = abs(self.trend.swing), self.elapsed_s / len(self._powers)
        if swing_pu > max(LASTING_SWING_PU, abs(self.trend.slope_per_s) * self.elapsed_s):
            earlier = trend(self._powers[: len(self._powers) // 2], step_s)
            if swing_pu > 0.8 * abs(earlier.swing):
                raise NotReached(f"its power keeps swinging by {swing_pu:.3f} pu rms: it may be unstable")


def largest(value: complex) -> float:
    return max(abs(value.real), abs(value.imag))
