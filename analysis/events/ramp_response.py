"""What a recording of frequency ramps shows of a device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from analysis.errors import InputError
from analysis.events.course import Course
from analysis.events.damping import damping_ratio
from analysis.events.frequency import FrequencyTrace
from analysis.events.oscillation import LASTING_PU, Remainder
from analysis.events.ramps import Ramp, RampCourse, find_ramps, ramps_as_played
from analysis.events.scatter import added_distortion, course_of, mean_error, power_gain_share
from analysis.events.swing_fit import SwingFit, fit_swing
from analysis.judging.ramp_limits import ENERGY_WINDOW_S
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.phase_sum import PhaseSums
from analysis.signals.recording import Recording, SensorTolerances
from analysis.signals.screening import clipping_doubt, sample_of, screen_event
from analysis.stimuli.played import Played

SHORTEST_HOLD_S = 0.45
_LEAD_IN_CYCLES = 3
# Two frequencies that are closer are one level.
SAME_LEVEL_HZ = 0.05
# For what the swing equation leaves out: shares of H and of the droop's delay, and a time.
_FORM_SHARE, _DELAY_SHARE, _FORM_S = 0.03, 0.2, 0.05
_MOST_USUAL_TERMS = 3
# Ramps say little about the frequencies at which a scan starts.
_SCAN_FORM_SHARE = 0.1
_DROOP_FORM_SHARE = 0.01
_BAND_FORM_SHARE, _BAND_FORM_HZ = 0.3, 0.005
# With less power for each per unit of frequency, there is no droop to speak of.
_LEAST_STIFFNESS_PU = 0.5
_ENERGY_FORM_S = 0.01
# For ripple that gets through the window, and for the error in the frequency that was reached.
_FORM_PU = 0.0005
# Faster than the trace can follow, this much is an oscillation. It includes the usual harmonics.
_DISTORTION_PU = 0.05


def _of_size(reading: Reading) -> Reading:
    """For what cannot be negative."""
    return replace(reading, low=max(0.0, reading.low))


def _grown(reading: Reading, amount: float) -> Reading:
    return Reading(reading.value, reading.low - amount, reading.high + amount)


@dataclass(frozen=True)
class RampHold:
    """The last fifth of the time after a ramp."""

    ramp: Ramp
    # From before the first ramp.
    moved_hz: float
    change_pu: Reading
    # The furthest that the voltage or P is from its mean.
    unsettled_pu: Reading
    # Of P and Q, through the whole hold.
    damping_ratio: Reading
    oscillates: bool


@dataclass(frozen=True, eq=False)
class RampResponse:
    trace: FrequencyTrace
    course: RampCourse
    # Of the power, expanded.
    gain_share: float
    doubts: tuple[str, ...]
    # The quick oscillation at the end of each ramp's hold.
    oscillations_pu: tuple[Reading, ...]

    @classmethod
    def of(
        cls,
        recording: Recording,
        rating: Rating,
        tolerances: SensorTolerances,
        impedance_pu: complex | None = None,
    ) -> Self:
        """`impedance_pu` lies between the sensors and the source of a bench's own capture."""
        corners_s = _played_corners_s(recording)
        # A bench has proved its wiring, and there an idle grid follower may rightly give no current at all.
        flat_topped = () if corners_s else screen_event(recording, rating)
        trace = FrequencyTrace.of(recording, rating)
        course = ramps_as_played(trace, corners_s, impedance_pu) if corners_s else find_ramps(trace)
        if course.ramps[0].start_s.value < _LEAD_IN_CYCLES / rating.f0_hz:
            raise InputError(
                f"{recording.name}: the frequency is already moving as it starts. Record {_LEAD_IN_CYCLES} "
                "steady cycles or more before the ramp"
            )
        # The sensors' mismatch shows best where the most current flows.
        cycle = round(recording.sample_rate_hz / rating.f0_hz)
        peak = round(trace.time_s[trace.current_pu.argmax()] * recording.sample_rate_hz)
        rows = range(max(0, peak - 3 * cycle), min(len(recording.samples), peak + 3 * cycle))
        sums = PhaseSums.of(sample_of(recording, rating, rows)[0])
        doubts = (clipping_doubt(recording, trace.clipped) or flat_topped) + sums.doubts
        edge_s = 1 / rating.f0_hz
        calm = Remainder.until(recording, rating, course.ramps[0].start_s.value - edge_s)
        ends = (Remainder.until(recording, rating, each.held_until_s - edge_s) for each in course.ramps)
        oscillations_pu = tuple(each.oscillation_pu(calm) for each in ends)
        return cls(trace, course, power_gain_share(sums.widened(tolerances)), doubts, oscillations_pu)

    @property
    def ramps(self) -> tuple[Ramp, ...]:
        return self.course.ramps

    @cached_property
    def lead_in(self) -> slice:
        return self.ramps[0].lead_in(self.trace)

    @cached_property
    def power_before_pu(self) -> complex:
        return complex(self.trace.power_pu[self.lead_in].mean())

    @cached_property
    def _p(self) -> Course:
        return course_of(self.trace, self.trace.power_pu.real, self.lead_in, self.gain_share)

    @cached_property
    def fit(self) -> SwingFit:
        return fit_swing(self.trace, self.ramps)

    @property
    def is_limited(self) -> bool:
        return not self.fit.used[self.lead_in.start :].all()

    @cached_property
    def inertia_s(self) -> Reading:
        fit, trace = self.fit, self.trace
        reading = fit.reading(lambda swing: swing.inertia_s)
        # Only a ramp recorded past its end, and below the limit, tells the droop's delay from inertia.
        is_whole = any(
            fit.used[trace.during(each.start_s.value, each.held_until_s)].all()
            and trace.time_s[-1] - each.end_s >= SHORTEST_HOLD_S
            for each in self.ramps
        )
        # A fit that needs many terms has the wrong form, and may trade a delay for inertia.
        is_in_form = len(fit.best.terms) - 1 <= _MOST_USUAL_TERMS
        delay_s = fit.swing.delay_inertia_s(trace.f0_hz) * (_DELAY_SHARE if is_whole and is_in_form else 1)
        return _grown(reading, math.hypot((_FORM_SHARE + self.gain_share) * reading.value, delay_s, _FORM_S))

    @cached_property
    def droop_pu(self) -> Reading:
        """Infinite if there is none."""
        stiffness = self.fit.reading(lambda swing: swing.stiffness_pu)
        stiffness = _grown(stiffness, (_DROOP_FORM_SHARE + self.gain_share) * abs(stiffness.value))
        value, high = (
            1 / each if each > _LEAST_STIFFNESS_PU else math.inf for each in (stiffness.value, stiffness.low)
        )
        return Reading(value, 1 / max(stiffness.high, _LEAST_STIFFNESS_PU), high)

    @cached_property
    def dead_band_hz(self) -> Reading | None:
        """None if no droop is seen."""
        if math.isinf(self.droop_pu.high):
            return None
        reading = self.fit.reading(lambda swing: swing.dead_band_hz)
        return _of_size(reading.widened(_BAND_FORM_SHARE, _BAND_FORM_HZ))

    @cached_property
    def damping_pu(self) -> Reading | None:
        """None if the device is not seen to have any."""
        reading = self.fit.reading(lambda swing: swing.lumped_damping_pu(self.trace.f0_hz))
        reading = _grown(reading, (_FORM_SHARE + self.gain_share) * abs(reading.value))
        return reading if reading.low > _LEAST_STIFFNESS_PU else None

    def power_per_angle(self, frequency_hz: float) -> Reading:
        """What a scan's |P/theta| would be, by the fit."""
        tone_hz = np.array([frequency_hz])
        reading = self.fit.reading(lambda swing: float(swing.power_per_angle(tone_hz, self.trace.f0_hz)[0]))
        return reading.widened(_SCAN_FORM_SHARE + self.gain_share)

    @cached_property
    def energy_inertia_s(self) -> Reading | None:
        """The least of the ramps that leave the first level. None if the recording ends too soon."""
        readings = [
            self._energy_inertia_s(ramp)
            for ramp in self.ramps
            if abs(ramp.from_hz - self.ramps[0].from_hz) < SAME_LEVEL_HZ < abs(ramp.to_hz - ramp.from_hz)
            and ramp.start_s.value + ENERGY_WINDOW_S <= min(ramp.held_until_s, self.trace.time_s[-1])
        ]
        return Reading.least(readings) if readings else None

    def _energy_inertia_s(self, ramp: Ramp) -> Reading:
        """Inertia alone gives the energy 2 H df / f0 while the frequency moves by df."""
        trace, before = self.trace, ramp.lead_in(self.trace)
        power_pu, start_s = trace.power_pu.real, ramp.start_s.value
        change_pu = ramp.sign * (power_pu - power_pu[before].mean())
        # The window spreads the response back to where the lead-in's points end.
        times_s = np.linspace(trace.time_s[before.stop - 1], start_s + ENERGY_WINDOW_S, 200)
        changes_pu = np.interp(times_s, trace.time_s, change_pu)
        energy_s = float(np.trapezoid(changes_pu, times_s))
        noise = float(self._p.noise[0])
        counts = (len(power_pu[before]), round(ENERGY_WINDOW_S / trace.step_s))
        level_pu = math.hypot(*(mean_error(noise, count) for count in counts), np.std(power_pu[before]))
        rocof = ramp.rocof_hz_per_s
        error_s = math.hypot(
            level_pu * ENERGY_WINDOW_S,
            ramp.start_s.uncertainty * changes_pu[-1],
            energy_s * rocof.uncertainty / rocof.value,
            energy_s * self.gain_share,
        )
        moved_hz = abs(rocof.value) * min(ENERGY_WINDOW_S, ramp.end_s - start_s)
        scale = trace.f0_hz / (2 * moved_hz)
        return Reading.around(scale * energy_s, scale * error_s + _ENERGY_FORM_S)

    @cached_property
    def holds(self) -> list[RampHold]:
        """Of the ramps that have one."""
        return list(self._holds())

    def _holds(self) -> Iterator[RampHold]:
        trace, lead_in, p = self.trace, self.lead_in, self._p
        q, v = (course_of(trace, each, lead_in) for each in (trace.power_pu.imag, trace.voltage_pu))
        source_hz = self.course.source_hz

        def part(course: Course, rows: slice) -> Course:
            return course.between(*trace.time_s[rows][[0, -1]])

        for ramp, quick_pu in zip(self.ramps, self.oscillations_pu, strict=True):
            if ramp.hold_s < SHORTEST_HOLD_S:
                continue
            end, whole = ramp.end_of_hold(trace), trace.during(ramp.end_s, ramp.held_until_s)
            strays = (part(each, end).less(part(each, end)) for each in (p, v))
            furthest = Reading.largest([each.times(sign).highest() for each in strays for sign in (1, -1)])
            yield RampHold(
                ramp,
                float(source_hz[end].mean() - source_hz[lead_in].mean()),
                _grown(part(p, end).less(part(p, lead_in)).mean(), _FORM_PU),
                _of_size(_grown(furthest, _FORM_PU)),
                Reading.least([damping_ratio(part(each, whole)) for each in (p, q)]),
                added_distortion(trace, lead_in, end).high > _DISTORTION_PU**2 or quick_pu.high > LASTING_PU,
            )


def _played_corners_s(recording: Recording) -> list[float]:
    """Of a program that is ramps and holds in turn. Empty for any other recording."""
    if not (played := Played.during(recording)) or not played.program or played.start_sample < 0:
        return []
    segments = played.program.segments
    if len(segments) % 2 or not all(each.rocof_hz_per_s for each in segments[::2]):
        return []
    if any(each.rocof_hz_per_s != 0 for each in segments[1::2]):
        return []
    starts_s = np.cumsum([played.start_sample / recording.sample_rate_hz, *(s.duration_s for s in segments)])
    # What follows the program's end is its jump back to nominal, unless it has returned already.
    moved_hz = sum((each.rocof_hz_per_s or 0) * each.duration_s for each in segments)
    is_whole = starts_s[-2] < recording.duration_s and abs(moved_hz) < SAME_LEVEL_HZ
    return starts_s[:-1].tolist() if is_whole else []
