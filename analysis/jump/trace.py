"""The filtered change of power after a jump, and its peak, rise, hold, decay and settling."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from analysis.arrays import Floats
from analysis.judging.jump_limits import JumpMethod
from analysis.jump.transient import Jump, Transient, moving_average
from analysis.reading import Reading

RISE_SHARE = 0.9
# The turn of the voltage alone moves the power the wrong way for an instant. More than this is no such dip.
_WRONG_WAY_SHARE = 0.25
# A parabola over this share of a cycle follows a swing at the grid frequency, and averages the noise.
_FIT_CYCLES = 0.25
# The band holds every sample. The interval of one value, such as the peak, needs less.
_BAND_SIGMAS, _COVERAGE = 3.5, 2.0


@dataclass(frozen=True, eq=False)
class Trace:
    """Positive is the way that a voltage source answers the jump. The truth lies within `band_pu` of it."""

    time_s: Floats
    change_pu: Floats
    band_pu: float
    cycle_s: float
    peak_within_s: float
    noise_pu: float = 0.0
    ripple_pu: float = 0.0

    @classmethod
    def of(cls, transient: Transient, jump: Jump, method: JumpMethod, phase_error_rad: float = 0.0) -> Self:
        power = transient.voltage_pu * transient.current_pu.conj()
        if method.quantity == "current":
            power /= abs(transient.voltage_pu)
        change = moving_average(power - transient.initial(power), method.window_s / transient.step_s)
        change *= -math.copysign(1, jump.size) * (1 if jump.kind == "phase" else -1j)
        # The filter starts from one sample, so it is noisier until its window is full.
        filled = transient.time_s >= transient.time_s[0] + min(method.window_s, transient.cycle_s / 2)
        quiet = change.real[transient.steady & filled]
        noise_pu = max(_BAND_SIGMAS * quiet.std(), abs(quiet).max())
        band_pu = math.hypot(noise_pu, phase_error_rad * abs(change.imag).max()) + transient.ripple_pu
        within_s = method.peak_within_cycles * transient.cycle_s
        return cls(
            transient.time_s, change.real, band_pu, transient.cycle_s, within_s, noise_pu, transient.ripple_pu
        )

    @property
    def end_s(self) -> float:
        return float(self.time_s[-1])

    def _reaches(self, values: Floats, level: float, from_s: float = 0.0) -> float:
        """The first time at which the values are at the level or above."""
        start = int(np.searchsorted(self.time_s, from_s))
        hits = start + np.flatnonzero(values[start:] >= level)
        if not len(hits):
            return math.inf
        pair = slice(max(start, hits[0] - 1), hits[0] + 1)
        return float(np.interp(level, values[pair], self.time_s[pair]))

    def _up_to(self, level: float, doubt: float) -> Reading:
        soon, best, late = (self._reaches(self.change_pu, level + side * doubt) for side in (-1, 0, 1))
        return Reading(best, min(soon, self.end_s), late)

    def _down_to(self, level: float, doubt: float, from_s: float) -> Reading:
        soon, best, late = (
            self._reaches(-self.change_pu, side * doubt - level, from_s) for side in (-1, 0, 1)
        )
        return Reading(best, min(soon, self.end_s), late)

    @cached_property
    def peak_s(self) -> float:
        early = (self.time_s >= 0) & (self.time_s <= self.peak_within_s)
        return float(self.time_s[early][np.argmax(self.change_pu[early])])

    @property
    def peak_pu(self) -> Reading:
        peak = Reading.around(float(np.interp(self.peak_s, self.time_s, self.change_pu)), self.band_pu)
        return replace(peak, repeatability=float(self.noise_pu * _COVERAGE / _BAND_SIGMAS + self.ripple_pu))

    @property
    def final_pu(self) -> float:
        return float(self.change_pu[self.time_s > self.end_s - self.cycle_s].mean())

    def rise_s(self, target_pu: float | None = None) -> Reading:
        """From the jump to 90 % of the target, which is the peak unless one is given."""
        if target_pu is not None:
            return self._up_to(RISE_SHARE * target_pu, self.band_pu)
        if self.peak_pu.value <= 0:
            return Reading(math.inf, 0.0, math.inf)
        rise, calm = self._up_to(RISE_SHARE * self.peak_pu.value, self.band_pu), self._without_noise()
        # Noise raises the peak and scatters the crossing. The bounds allow for that, and stay as they are.
        best_s = calm._reaches(calm.change_pu, RISE_SHARE * calm.peak_pu.value)
        return replace(rise, value=min(max(best_s, rise.low), rise.high))

    def _without_noise(self) -> Self:
        """By a running parabola, wherever that differs from the samples by no more than their noise."""
        half = max(1, round(_FIT_CYCLES / 2 * self.cycle_s / (self.time_s[1] - self.time_s[0])))
        weights = np.linalg.pinv(np.vander(np.arange(-half, half + 1), 3))[-1]
        fitted_pu = np.convolve(np.pad(self.change_pu, half, "edge"), weights, "valid")
        is_noise = abs(fitted_pu - self.change_pu) <= self.noise_pu
        return replace(self, change_pu=np.where(is_noise, fitted_pu, self.change_pu))

    def hold_s(self) -> Reading:
        """From the jump until the response is back at the value that it left."""
        peak_pu = self.peak_pu.value
        started_s = self._reaches(self.change_pu, min(peak_pu, peak_pu / 10 + 2 * self.band_pu))
        wrong_way = self._down_to(-_WRONG_WAY_SHARE * abs(peak_pu), self.band_pu, 0.0)
        back = self._down_to(0.0, self.band_pu, started_s)
        return Reading(
            min(back.value, wrong_way.value), min(back.low, wrong_way.low), min(back.high, wrong_way.high)
        )

    def decay_s(self) -> Reading:
        """From 80 % of the peak down to 1/e of that, which for an exponential is its time constant."""
        level_pu = 0.8 * self.peak_pu.value
        if level_pu <= 2 * self.band_pu:
            return Reading(math.inf, 0.0, math.inf)
        start = self._down_to(level_pu, self.band_pu, self.peak_s)
        stop = self._down_to(level_pu / math.e, self.band_pu, self.peak_s)
        if math.isinf(start.value):
            # What takes this long to lose a fifth has a time constant of over four times as long.
            return Reading(math.inf, start.low - self.peak_s, math.inf)
        return Reading(stop.value - start.value, max(0.0, stop.low - start.high), stop.high - start.low)

    def settling_s(self, tolerance_pu: float) -> Reading:
        """From the jump until the response stays this close to the mean of its last cycle."""
        away = abs(self.change_pu - self.final_pu)
        soon, best, late = (
            float(self.time_s[away > tolerance_pu + side * self.band_pu].max(initial=0.0))
            for side in (1, 0, -1)
        )
        # A value is final only if it has stood for as long as it took to come.
        return Reading(best, soon, late if late < self.end_s / 2 else math.inf)
