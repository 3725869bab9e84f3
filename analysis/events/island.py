"""What a recording at the device's terminals shows of the loss of the last machine."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.events.course import Course
from analysis.events.cycles import PhasorTrack, positive
from analysis.events.damping import LEAST_SWING, damping_ratio
from analysis.events.island_limits import IslandCase, IslandLimits
from analysis.events.oscillation import STRETCH_S, Remainder, beside_lines, vectors_between
from analysis.events.timing import FINAL_S, settling_time, spells, time_to_reach
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import Recording

Power = Literal["P", "Q"]

BEFORE_S = 1.0
# With less voltage at the end, the island has collapsed.
COLLAPSED_PU = 0.5
# The response is timed to this share of the largest change within INITIAL_S, and to no less than
# LEAST_SHARE of what the load asks of the device. A smaller demand than LEAST_DEMAND_PU is not timed.
RESPONSE_SHARE, INITIAL_S = 0.9, 0.1
LEAST_SHARE, LEAST_DEMAND_PU = 0.5, 0.1
# The frequency is read from two cycles, so the opening itself has left every window after three.
_BLIND_CYCLES = 3
# Of the distortion: for the sensors' gain, for the fit, and for the estimate of the noise.
_DISTORTION_SHARE, _DISTORTION_PU, _NOISE_MARGIN = 0.03, 2e-4, 1.5


def _part(power: complex, name: Power) -> float:
    return power.real if name == "P" else power.imag


@dataclass(frozen=True, eq=False)
class MeasuredIsland:
    """Times count from the recording's first sample."""

    recording: Recording
    rating: Rating
    track: PhasorTrack
    opening_s: Reading
    case: IslandCase
    limits: IslandLimits

    @property
    def end_s(self) -> float:
        return min(self.opening_s.value + self.case.hold_s, float(self.track.time_s[-1]))

    def power(self, name: Power) -> Course:
        return self.track.p if name == "P" else self.track.q

    def before(self, course: Course) -> Course:
        return course.between(self.opening_s.low - BEFORE_S, self.opening_s.low)

    def final(self, course: Course) -> Course:
        return course.between(self.end_s - FINAL_S, self.end_s)

    def change(self, course: Course) -> Reading:
        return self.final(course).less(self.before(course)).mean()

    @cached_property
    def final_voltage_pu(self) -> Reading:
        final = self.final(self.track.v_positive)
        voltage = final.mean()
        # The size of a phasor reads high by its noise, which shows on a dead bus.
        return voltage.including(math.sqrt(max(voltage.low**2 - np.mean((2 * final.noise) ** 2), 0)))

    @property
    def has_collapsed(self) -> bool:
        return self.final_voltage_pu.value < COLLAPSED_PU

    @cached_property
    def oscillation_before_pu(self) -> Reading:
        """How far P strays from its mean."""
        power = self.before(self.track.p)
        swing = power.less(power)
        return Reading.largest([swing.highest(), swing.times(-1).highest()])

    def distortion_pu(self, end_s: float) -> Reading:
        """The rms of the voltage less its fundamental, unbalance and offset. Noise adds to it."""
        rate_hz = self.recording.sample_rate_hz
        vectors = vectors_between(self.recording, self.rating, end_s - STRETCH_S, end_s)
        rms_pu = float(np.std(beside_lines(vectors, orders=[-1])[1][:, 0]))
        # A phasor of N samples has 2 / N of a sample's variance, and a space vector has 4 / 3 of it.
        noise_pu = _NOISE_MARGIN * self.track.noise_pu[0] * math.sqrt(2 / 3 * rate_hz * self.track.cycle_s)
        least_pu = math.sqrt(max(rms_pu**2 - noise_pu**2, 0))
        return Reading(rms_pu, least_pu, rms_pu).widened(_DISTORTION_SHARE, _DISTORTION_PU)

    @cached_property
    def oscillation_pu(self) -> Reading:
        """The amplitude at the end, of what is too quick for the one-cycle DFT."""
        calm, end = (
            Remainder.until(self.recording, self.rating, each) for each in (self.opening_s.low, self.end_s)
        )
        rms = end.oscillation_pu(calm)
        return Reading(*(math.sqrt(2) * each for each in (rms.value, rms.low, rms.high)))

    def demand_pu(self, name: Power) -> float:
        """The change that the load asks of each unit at nominal voltage, on its own rating."""
        case = self.case
        unmet_pu = _part(case.load_power_pu - case.second_share * case.second_p_pu, name)
        return (unmet_pu - self.before(self.power(name)).mean().value) / (1 + case.second_share)

    def response_s(self, name: Power) -> Reading | None:
        """The window's own lag, which is up to a cycle, is part of it."""
        demand_pu, opening = self.demand_pu(name), self.opening_s
        if abs(demand_pu) < LEAST_DEMAND_PU:
            return None
        power = self.power(name)
        moved = power.between(opening.value, self.end_s).less(self.before(power)).times(np.sign(demand_pu))
        initial_pu = moved.between(end_s=opening.value + INITIAL_S).highest().value
        level_pu = max(RESPONSE_SHARE * initial_pu, LEAST_SHARE * abs(demand_pu))
        return time_to_reach(moved, level_pu, opening.value).widened(amount=opening.uncertainty)

    def share_miss_pu(self, name: Power) -> Reading:
        """Two copies change alike, per unit. With s for the second's rating and L for the load:

        P - P0 = (L V^2 - P0 - s P2) / (1 + s)
        """
        case, power = self.case, self.power(name)
        own = 1 / (1 + case.second_share)

        def beyond_load(voltages: Complexes, currents: Complexes) -> Floats:
            voltage = positive(voltages)
            given = voltage * positive(currents).conj() - own * case.load_power_pu * abs(voltage) ** 2
            given += (1 - own) * case.second_p_pu
            return given.real if name == "P" else given.imag

        return self.final(self.track.course(beyond_load)).less(self.before(power), 1 - own).mean()

    def _settling(self) -> list[tuple[Course, float]]:
        """Each quantity, with its band."""
        track, band_pu = self.track, self.limits.settling_band_pu
        per_unit = [(course, band_pu) for course in (track.p, track.q, track.v_positive)]
        return [*per_unit, (track.frequency, self.limits.frequency_band_hz)]

    @cached_property
    def settling_s(self) -> Reading:
        opening = self.opening_s
        times = [
            settling_time(each.between(end_s=self.end_s), band, opening.value)
            for each, band in self._settling()
        ]
        return Reading.largest(times).widened(amount=opening.uncertainty)

    @cached_property
    def damping_ratio(self) -> Reading:
        track, from_s = self.track, self.opening_s.value + _BLIND_CYCLES * self.track.cycle_s
        least_swings = [LEAST_SWING] * 3 + [2 * self.limits.frequency_band_hz]
        courses = track.p, track.q, track.v_positive, track.frequency
        return Reading.least(
            [
                damping_ratio(each.between(from_s, self.end_s), least)
                for each, least in zip(courses, least_swings, strict=True)
            ]
        )

    @cached_property
    def phase_voltages(self) -> tuple[Course, Course]:
        """The lowest and the highest."""
        return (
            self.track.course(lambda v, i: np.abs(v).min(axis=1)),
            self.track.course(lambda v, i: np.abs(v).max(axis=1)),
        )

    @cached_property
    def excursion_s(self) -> Reading:
        """The longest spell for which any phase is outside the range."""
        lowest, highest = (course.between(end_s=self.end_s) for course in self.phase_voltages)
        (least_pu, most_pu), step_s = self.limits.voltage_range_pu, lowest.span_s / (len(lowest) - 1)

        def longest_s(side: int) -> float:
            is_low, is_high = (
                lowest.value - side * lowest.spread < least_pu,
                highest.value + side * highest.spread > most_pu,
            )
            return step_s * max(
                (each.stop - each.start + side for each in spells(is_low | is_high)), default=0
            )

        return Reading(longest_s(0), longest_s(-1), longest_s(1))

    def drooped_frequency_hz(self) -> tuple[float, float, float]:
        """f = f0 (1 - droop dP): the lowest and the highest allowed, and how unsure dP makes them."""
        limits, f0_hz = self.limits, self.rating.f0_hz
        slopes_hz = [f0_hz * droop for droop in limits.droop_pu]
        return _drooped(
            f0_hz, slopes_hz, self.change(self.track.p), limits.dead_band_hz + limits.frequency_band_hz
        )

    def drooped_voltage_pu(self) -> tuple[float, float, float]:
        """V = V0 - droop dQ, in the same form."""
        limits, before_pu = self.limits, self.before(self.track.v_positive).mean().value
        return _drooped(
            before_pu, [*limits.voltage_droop_pu], self.change(self.track.q), limits.voltage_band_pu
        )


def _drooped(start: float, slopes: list[float], change: Reading, band: float) -> tuple[float, float, float]:
    ends = [start - slope * change.value for slope in slopes]
    return min(ends) - band, max(ends) + band, max(slopes) * change.uncertainty
