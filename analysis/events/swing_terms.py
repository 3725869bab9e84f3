"""The terms that the swing equation may have, and one fit of a ramp's power with some of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.arrays import Floats
from analysis.events.frequency import FrequencyTrace
from analysis.events.power_limit import Mask
from analysis.events.scatter import POINTS_PER_VALUE, half_widths, noise_of
from analysis.events.swing import Swing
from analysis.reading import Reading


class _Free(NamedTuple):
    start: float
    lowest: float
    highest: float
    usual: float


TERMS = {
    "plain": {
        "power_pu": _Free(0.0, -np.inf, np.inf, 0.1),
        "inertia_s": _Free(0.0, -20.0, 200.0, 1.0),
        "damping_pu": _Free(0.0, -50.0, 2000.0, 10.0),
        "reactance_pu": _Free(0.3, 0.01, 2.0, 0.1),
    },
    "bend": {"bend": _Free(0.5, 0.0, 3.0, 1.0)},
    "loss": {"loss_pu": _Free(0.0, -0.1, 0.1, 0.02)},
    "lag": {"lag_s": _Free(0.02, 0.0, 5.0, 0.02)},
    "power filter": {"filter_s": _Free(0.005, 0.0, 0.05, 0.005)},
    "resistance": {"r_over_x": _Free(0.1, 0.0, 1.0, 0.1)},
    "own band": {"own_band_hz": _Free(0.02, 0.0, 0.6, 0.01)},
    "filtered band": {"filtered_band_hz": _Free(0.02, 0.0, 0.6, 0.01), "lag_s": _Free(0.1, 0.001, 5.0, 0.02)},
    "governor": {"governor_pu": _Free(2.0, 0.0, 2000.0, 10.0), "governor_s": _Free(0.5, 0.15, 30.0, 0.5)},
    "slow loop": {"governor_pu": _Free(-1.0, -2000.0, 0.0, 10.0), "governor_s": _Free(3.0, 0.8, 30.0, 2.0)},
}
# Pairs that set the same parameter.
_EITHER = ({"governor", "slow loop"}, {"filtered band", "own band"}, {"filtered band", "lag"})
# A term is taken if it explains this share of the misfit, this much noise, and this share of the response.
_WORTH_SHARE, _WORTH_VARIANCES, _WORTH_OF_RANGE = 0.3, 16.0, 2e-4
# A quick ramp hardly shows a dead band. So a wide one can stand in for a small misfit, and spoil the droop.
_BAND_WORTH_OF_RANGE = 8e-4
_WIDEST_BAND_SHARE = 0.6
# Of a device's own reactances.
_LARGEST_USUAL_PU = 0.5
# Data with less noise are not weighted. The ratio is of the angle's noise to the power's, in rad/pu.
_LEAST_NOISE_PU, _MOST_NOISE_RATIO = 2e-5, 3.0


@dataclass(frozen=True, eq=False)
class RampData:
    trace: FrequencyTrace
    before_hz: float
    used: Mask
    is_inductor: bool = True

    def power(self, swing: Swing) -> Floats:
        return swing.power(self.trace, self.before_hz)

    @cached_property
    def measured_pu(self) -> Floats:
        return self.trace.power_pu.real[self.used]

    @cached_property
    def _angle_per_power_noise(self) -> float:
        """In rad/pu. The magnitude and Q have the noise of the angle and P, and less of the response."""
        angle, power = noise_of(self.trace.voltage_pu), noise_of(self.trace.power_pu.imag)
        return min(angle / math.hypot(power, _LEAST_NOISE_PU), _MOST_NOISE_RATIO)

    @cached_property
    def _mirrored(self) -> np.ndarray:
        """The points in use, mirrored at their end up to a count that is quick to transform."""
        from scipy.fft import next_fast_len

        rows = np.flatnonzero(self.used)
        return np.pad(rows, (0, next_fast_len(len(rows), real=True) - len(rows)), "symmetric")

    @cached_property
    def _cosines_hz(self) -> Floats:
        """The frequencies of the residual's cosine transform, as Tustin's rule maps them."""
        count = len(self._mirrored)
        return np.tan(np.pi / 2 * np.arange(count) / count) / (np.pi * self.trace.step_s)

    def residual(self, swing: Swing) -> Floats:
        """Each frequency in it is divided by its noise, as a multiple of the power's own.

        The equation passes the noise of the voltage's angle on to the power. With no weights, the fit would
        prefer a device that passes less of it, and that noise would hide the terms that are needed.
        """
        from scipy.fft import dct, idct

        passed = self._angle_per_power_noise * swing.power_per_angle(self._cosines_hz, self.trace.f0_hz)
        missed_pu = (self.power(swing) - self.trace.power_pu.real)[self._mirrored]
        weighted_pu: Floats = idct(dct(missed_pu) / np.sqrt(1 + passed**2))
        return weighted_pu[: len(self.measured_pu)]

    def fit(self, terms: tuple[str, ...], start: Mapping[str, float]) -> "TermsFit":
        from scipy.optimize import least_squares

        free = {name: each for term in terms for name, each in TERMS[term].items()}
        _, lowest, highest, usual = np.array(list(free.values())).T
        # A band as wide as the ramp would leave any droop possible.
        widest_hz = _WIDEST_BAND_SHARE * abs(self.trace.frequency_hz[self.used] - self.trace.f0_hz).max()
        highest = np.where([name.endswith("band_hz") for name in free], highest.clip(max=widest_hz), highest)

        def swing(values: Floats) -> Swing:
            return Swing(**dict(zip(free, values.tolist(), strict=True)), is_inductor=self.is_inductor)

        found = least_squares(
            lambda values: self.residual(swing(values)),
            np.clip([start.get(name, each.start) for name, each in free.items()], lowest, highest),
            bounds=(lowest, highest),
            x_scale=usual,
            method="dogbox",
            ftol=3e-3,
            gtol=1e-14,
            max_nfev=15,
        )
        return TermsFit(self, swing(found.x), terms, free, found.fun, found.jac)


@dataclass(frozen=True, eq=False)
class TermsFit:
    data: RampData
    swing: Swing
    terms: tuple[str, ...]
    free: Mapping[str, _Free]
    residual: Floats
    slopes: Floats

    @cached_property
    def squares(self) -> float:
        return float(self.residual @ self.residual)

    @cached_property
    def misfit_pu(self) -> float:
        """The rms of the residual, less its noise."""
        return math.sqrt(max(0.0, self.squares / len(self.residual) - noise_of(self.residual) ** 2))

    @property
    def has_band(self) -> bool:
        return any(term.endswith("band") for term in self.terms)

    def extended(self) -> list["TermsFit"]:
        """With each of the terms that it lacks, in place of any that this excludes."""
        fits = []
        for term in TERMS:
            if term not in self.terms and (term != "resistance" or self.data.is_inductor):
                kept = [each for each in self.terms if {each, term} not in _EITHER]
                if term == "own band" and "filtered band" in self.terms:
                    kept.append("lag")
                fits.append(self._changed(kept, term))
        return fits

    def reduced(self) -> list["TermsFit"]:
        """Without each of its terms. A filtered band leaves its lag behind."""
        return [
            self._changed([each for each in self.terms if each != term] + ["lag"] * (term == "filtered band"))
            for term in self.terms[1:]
        ]

    def _changed(self, kept: list[str], *added: str) -> "TermsFit":
        start = {name: getattr(self.swing, name) for each in kept for name in TERMS[each]}
        if added == ("lag",) and (spare_pu := self.swing.reactance_pu - _LARGEST_USUAL_PU) > 0:
            # With no lag, X had to make the whole delay. The lag starts with the part that X gives up.
            lag_s = spare_pu * abs(self.swing.damping_pu) / (2 * math.pi * self.data.trace.f0_hz)
            start |= {"reactance_pu": _LARGEST_USUAL_PU, "lag_s": max(lag_s, TERMS["lag"]["lag_s"].start)}
        return self.data.fit((*kept, *added), start)

    def is_beaten_by(self, other: "TermsFit") -> bool:
        count = len(self.residual)
        adds_a_band = other.has_band and not self.has_band
        of_range = _BAND_WORTH_OF_RANGE if adds_a_band else _WORTH_OF_RANGE
        return bool(
            self.squares - other.squares
            > max(
                _WORTH_SHARE * count * self.misfit_pu**2,
                _WORTH_VARIANCES * POINTS_PER_VALUE * noise_of(other.residual) ** 2,
                count * (of_range * np.ptp(self.data.measured_pu)) ** 2,
            )
        )

    def reading(self, quantity: Callable[[Swing], float]) -> Reading:
        value, gradient = quantity(self.swing), []
        for name, free in self.free.items():
            step = 1e-4 * free.usual
            moved = self.swing._replace(**{name: getattr(self.swing, name) + step})
            gradient.append((quantity(moved) - value) / step)
        return Reading.around(value, half_widths(self.slopes, self.residual, np.array([gradient]))[0])
