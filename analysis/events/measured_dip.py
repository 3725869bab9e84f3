"""What a device did in a dip or a swell."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.arrays import Complexes
from analysis.events.course import Course
from analysis.events.cycles import PhasorTrack, negative, positive
from analysis.events.dip_finding import DipTimes
from analysis.events.dip_limits import DipMethod
from analysis.events.ride_through import CEASED_PU
from analysis.events.timing import recovery_time, spells, time_outside, time_to_reach, time_to_stay
from analysis.frequency.response import OperatingPoint
from analysis.reading import Reading

BEFORE_S = 0.2
RESPONSE_SHARE = 0.9
# A current this near the declared limit is in it.
LIMIT_SHARE = 0.95
# A smaller voltage has no angle to speak of.
_LEAST_VOLTAGE_PU = 0.1
# Nor has a smaller negative sequence, and a smaller change of the reactive current is no response.
_LEAST_PU = 0.02
_EARLY_CYCLES = 0.1
_UNKNOWN = Reading(math.inf, 0.0, math.inf)


def before_dip(course: Course, times: DipTimes) -> Course:
    start_s = times.start.low
    first_s = max(start_s - BEFORE_S, times.steady_from_s + course.cycle_s)
    return course.between(min(first_s, start_s - course.cycle_s / 2), start_s)


def point_before(track: PhasorTrack, times: DipTimes) -> OperatingPoint:
    return OperatingPoint(
        *(before_dip(each, times).mean().value for each in (track.v_positive, track.p, track.q))
    )


@dataclass(frozen=True, eq=False)
class MeasuredDip:
    track: PhasorTrack
    times: DipTimes
    method: DipMethod
    is_swell: bool
    # When its first level ended.
    held_until_s: float
    # When the voltage was back in its normal range, and each later step of a profile.
    returns_s: tuple[float, ...]
    # The cessation that the samples themselves show, which ripple can hide.
    sampled_cessation: Reading

    @property
    def observed_s(self) -> float:
        return float(self.track.time_s[-1]) - self.returns_s[-1]

    def last_cycle(self, course: Course) -> Reading:
        """The window ends a little early, to be clear of the edge. The value may move on in that time."""
        reading = course.until(self.held_until_s).mean()
        earlier = course.until(self.held_until_s - _EARLY_CYCLES * course.cycle_s).mean()
        moved = abs(reading.value - earlier.value)
        return replace(reading, low=reading.low - moved, high=reading.high + moved)

    def last_size(self, course: Course) -> Reading:
        """Of a magnitude, which cannot be negative."""
        reading = self.last_cycle(course)
        return replace(reading, low=max(0.0, reading.low))

    def _against_voltage(self, voltages: Complexes, currents: Complexes) -> Complexes:
        """Active + j reactive current. As the voltage vanishes, the one from before the dip takes over."""
        voltage = positive(voltages)
        before = voltage[np.searchsorted(self.track.time_s, self.times.start.low) - 1]
        reference = voltage + before * np.maximum(_LEAST_VOLTAGE_PU - abs(voltage), 0)
        return np.asarray(np.exp(1j * np.angle(reference)) * positive(currents).conj())

    def _current(self, turn: complex) -> Course:
        track, times = self.track, self.times
        course = track.course(lambda v, i: (turn * self._against_voltage(v, i)).real)
        # The angle that runs on is only as good as the frequency that was found before the dip.
        known_s = np.clip(times.start.low - times.steady_from_s - track.cycle_s, track.cycle_s, BEFORE_S)
        drift_rad = track.noise_pu[0] * (1 + abs(track.time_s - times.start.value) / known_s)
        is_dead = track.v_positive.value < _LEAST_VOLTAGE_PU
        return course.with_noise(is_dead * drift_rad * track.i_positive.value)

    @cached_property
    def active_current(self) -> Course:
        return self._current(1)

    @cached_property
    def reactive_current(self) -> Course:
        """Positive where it raises the voltage."""
        return self._current(-1j)

    @cached_property
    def negative_lead(self) -> Reading | None:
        """In degrees. None of a balanced dip."""
        track = self.track
        if min(self.last_cycle(each).value for each in (track.v_negative, track.i_negative)) < _LEAST_PU:
            return None
        return self.last_cycle(
            track.course(lambda v, i: np.angle(negative(i) * negative(v).conj(), deg=True))
        )

    def _in_first_level(self, course: Course) -> Course:
        return course.between(self.times.start.low - course.cycle_s, self.held_until_s)

    @cached_property
    def response(self) -> Reading:
        """Until the reactive current has made 90 % of its change. Never, if that does not oppose the dip."""
        current, start = self.reactive_current, self.times.start
        change = self._in_first_level(current.less(before_dip(current, self.times)))
        change = change.times(-1 if self.is_swell else 1)
        last = change.until(self.held_until_s)
        if (size := last.mean()).value < _LEAST_PU:
            return Reading(math.inf, (self.held_until_s - start.high) * (size.high < _LEAST_PU), math.inf)
        reading = time_to_reach(change.less(last, RESPONSE_SHARE), 0.0, start.value)
        reading = reading.widened(amount=start.uncertainty)
        return reading.including(math.inf) if size.low < _LEAST_PU else reading

    @cached_property
    def settling(self) -> Reading:
        current, start = self._in_first_level(self.reactive_current), self.times.start
        below_pu, above_pu = self.method.settling_band_pu
        error = current.less(current.until(self.held_until_s)).times(-1 if self.is_swell else 1)
        reading = time_to_stay(error, -below_pu, above_pu, start.value, least_stay_s=current.cycle_s)
        return reading.widened(amount=start.uncertainty)

    @cached_property
    def time_in_limit(self) -> Reading:
        current = self.track.i_highest.between(self.times.start.low)
        return time_outside(current, high=LIMIT_SHARE * self.method.current_limit_pu)

    @cached_property
    def cessation(self) -> Reading:
        """For how long no current flows, until the voltage is back."""
        whole = self.track.i_highest
        current = whole.between(self.times.start.low + whole.cycle_s, self.returns_s[0] + whole.cycle_s)
        seen, before_pu = time_outside(current, low=CEASED_PU), before_dip(whole, self.times).mean().value
        # A window shows a gap only once it lies almost wholly in it, which hides up to a cycle of each.
        gaps, most_gaps = (len(spells(current.value - side * current.spread < CEASED_PU)) for side in (0, 1))
        hidden_s = whole.cycle_s * (1 - 2 * CEASED_PU / max(before_pu, 2 * CEASED_PU))
        by_cycles = Reading(seen.value + gaps * hidden_s, seen.low, seen.high + most_gaps * whole.cycle_s)
        reading = Reading.largest([by_cycles, self.sampled_cessation])
        # An idle device may just have had nothing to give.
        return reading if before_pu > 2 * CEASED_PU else reading.including(0.0)

    @cached_property
    def recovery(self) -> Reading:
        """A later step of a profile disturbs the power anew, so it is timed by itself."""
        power, band_pu = self.track.p, self.method.recovery_band_pu
        from_s, readings = self.returns_s[0], []
        if from_s >= power.time_s[-1]:
            return _UNKNOWN
        for until_s in (*self.returns_s[1:], math.inf):
            reading = recovery_time(
                power.between(end_s=until_s), before_dip(power, self.times), band_pu, from_s
            )
            if math.isfinite(reading.high) or until_s >= power.time_s[-1]:
                readings.append(reading)
                from_s = until_s
            if from_s >= power.time_s[-1]:
                break
        return Reading.largest(readings).widened(amount=self.times.end.uncertainty)
