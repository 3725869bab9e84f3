"""Fits the swing equation to a ramp's power, with no more terms than the data ask for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.arrays import Floats
from analysis.events.frequency import FrequencyTrace
from analysis.events.power_limit import Mask, short_of_limits
from analysis.events.ramps import Ramp
from analysis.events.scatter import POINTS_PER_VALUE, half_widths, noise_of
from analysis.events.swing import Swing
from analysis.reading import Reading


class _Free(NamedTuple):
    start: float
    lowest: float
    highest: float
    usual: float


_TERMS = {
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
    "branch": {"branch_s": _Free(0.0005, 0.0, 0.005, 0.0005)},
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
# A misfit over this share of the response, and over this power, may come from a limit.
_SUSPECT_SHARE, _SUSPECT_PU = 0.004, 0.001
# It does if it falls to this share once what may be limited is left out.
_LIMITED_MISFIT = 0.4
# And if there the power is this share of the response from what the rest of it predicts.
_HELD_BACK_SHARE = 0.1
# A rival's own interval counts up to this many times the best fit's. More comes from a term that is idle.
_RIVAL_WIDTHS = 2.0
_WIDEST_BAND_SHARE = 0.6
_FEWEST_POINTS = 12
_DISTINCT_S = 0.2
# Of a device's own reactances.
_LARGEST_USUAL_PU = 0.5
# With a larger misfit, the search starts again from a machine with this inertia.
_LOST_SHARE, _MACHINE_S = 0.03, 3.0
# Data with less noise are not weighted. The ratio is of the angle's noise to the power's, in rad/pu.
_LEAST_NOISE_PU, _MOST_NOISE_RATIO = 2e-5, 3.0
# With less, the power does not answer the frequency.
LEAST_RESPONSE_PU = 0.01


@dataclass(frozen=True, eq=False)
class _Data:
    trace: FrequencyTrace
    before_hz: float
    used: Mask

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

    def fit(self, terms: tuple[str, ...], start: Mapping[str, float]) -> "_Fit":
        from scipy.optimize import least_squares

        free = {name: each for term in terms for name, each in _TERMS[term].items()}
        _, lowest, highest, usual = np.array(list(free.values())).T
        # A band as wide as the ramp would leave any droop possible.
        widest_hz = _WIDEST_BAND_SHARE * abs(self.trace.frequency_hz[self.used] - self.trace.f0_hz).max()
        highest = np.where([name.endswith("band_hz") for name in free], highest.clip(max=widest_hz), highest)

        def swing(values: Floats) -> Swing:
            return Swing(**dict(zip(free, values.tolist(), strict=True)))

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
        return _Fit(self, swing(found.x), terms, free, found.fun, found.jac)


@dataclass(frozen=True, eq=False)
class _Fit:
    data: _Data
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

    def extended(self) -> list["_Fit"]:
        """With each of the terms that it lacks, in place of any that this excludes."""
        fits = []
        for term in _TERMS:
            if term not in self.terms:
                kept = [each for each in self.terms if {each, term} not in _EITHER]
                if term == "own band" and "filtered band" in self.terms:
                    kept.append("lag")
                fits.append(self._changed(kept, term))
        return fits

    def reduced(self) -> list["_Fit"]:
        """Without each of its terms. A filtered band leaves its lag behind."""
        return [
            self._changed([each for each in self.terms if each != term] + ["lag"] * (term == "filtered band"))
            for term in self.terms[1:]
        ]

    def _changed(self, kept: list[str], *added: str) -> "_Fit":
        start = {name: getattr(self.swing, name) for each in kept for name in _TERMS[each]}
        if added == ("lag",) and (spare_pu := self.swing.reactance_pu - _LARGEST_USUAL_PU) > 0:
            # With no lag, X had to make the whole delay. The lag starts with the part that X gives up.
            lag_s = spare_pu * abs(self.swing.damping_pu) / (2 * math.pi * self.data.trace.f0_hz)
            start |= {"reactance_pu": _LARGEST_USUAL_PU, "lag_s": max(lag_s, _TERMS["lag"]["lag_s"].start)}
        return self.data.fit((*kept, *added), start)

    def is_beaten_by(self, other: "_Fit") -> bool:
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


@dataclass(frozen=True, eq=False)
class SwingFit:
    best: _Fit
    # With one more term each, which the data neither ask for nor rule out.
    rivals: list[_Fit]

    @property
    def swing(self) -> Swing:
        return self.best.swing

    @property
    def used(self) -> Mask:
        """False where the device was at a limit."""
        return self.best.data.used

    @property
    def power_pu(self) -> Floats:
        return self.best.data.power(self.swing)

    @property
    def misfit(self) -> float:
        """As a share of the response."""
        return self.best.misfit_pu / max(float(np.ptp(self.best.data.measured_pu)), 1e-9)

    def reading(self, quantity: Callable[[Swing], float]) -> Reading:
        """Its interval holds the rivals' values."""
        best = self.best.reading(quantity)
        for rival in (each.reading(quantity) for each in self.rivals):
            width = min(rival.uncertainty, _RIVAL_WIDTHS * best.uncertainty)
            best = Reading(
                best.value, min(best.low, rival.value - width), max(best.high, rival.value + width)
            )
        return best


def fit_swing(trace: FrequencyTrace, ramps: tuple[Ramp, ...]) -> SwingFit:
    lead_in = ramps[0].lead_in(trace)
    data = _Data(
        trace, float(np.mean(trace.frequency_hz[lead_in])), np.arange(len(trace.time_s)) >= lead_in.start
    )
    found = _selected(_plain(data))
    for used in short_of_limits(trace, ramps):
        if found.misfit < _SUSPECT_SHARE or found.best.misfit_pu < _SUSPECT_PU:
            break
        if used[trace.time_s > ramps[0].start_s.value].sum() >= _FEWEST_POINTS:
            plain = _plain(replace(data, used=used & data.used))
            short_pu = abs(data.power(plain[0].swing) - trace.power_pu.real)[~used].max(initial=0)
            if short_pu > _HELD_BACK_SHARE * np.ptp(data.measured_pu):
                within = _selected(plain)
                found = within if within.misfit < _LIMITED_MISFIT * found.misfit else found
    return found


def _plain(data: _Data) -> list[_Fit]:
    """It starts from a regression of the power on the frequency, with a light and a heavy device.

    The better comes first. The other is kept if it ends elsewhere, since more terms may yet favour it.
    """
    trace = data.trace
    fall = (data.before_hz - trace.frequency_hz) / trace.f0_hz
    columns = np.column_stack([np.ones(len(fall)), fall])
    power_pu, damping_pu = np.linalg.lstsq(columns[data.used], data.measured_pu)[0]
    starts = ({"power_pu": power_pu, "damping_pu": damping_pu, "inertia_s": each} for each in (0.5, 5.0))
    best, other = sorted((data.fit(("plain",), start) for start in starts), key=lambda fit: fit.squares)
    return [best, other] if abs(best.swing.inertia_s - other.swing.inertia_s) > _DISTINCT_S else [best]


def _selected(starts: list[_Fit]) -> SwingFit:
    """Of fits that are as good as each other, one with a negative inertia comes last."""
    fits = [_with_terms(each) for each in starts]
    if min(each.misfit for each in fits) > _LOST_SHARE and fits[0].rivals:
        # A machine's droop is all in its governor, which is far from where a plain fit ends.
        swing = starts[0].swing
        machine = {"power_pu": swing.power_pu, "inertia_s": _MACHINE_S, "governor_pu": swing.damping_pu}
        fits.append(_with_terms(starts[0].data.fit(("plain", "governor", "lag"), machine)))
    fits.sort(key=lambda each: each.best.squares)
    as_good = [each for each in fits if not each.best.is_beaten_by(fits[0].best)]
    found, *others = sorted(as_good, key=lambda each: each.swing.inertia_s < 0)
    return SwingFit(found.best, [*found.rivals, *(each.best for each in others)])


def _with_terms(fit: _Fit) -> SwingFit:
    if np.ptp(fit.data.measured_pu) < LEAST_RESPONSE_PU:
        return SwingFit(fit, [])
    while rivals := fit.extended():
        if not (better := list(filter(fit.is_beaten_by, rivals))):
            break
        best = min(better, key=lambda each: each.squares)
        as_good = (each for each in better if not each.is_beaten_by(best))
        fit = min(as_good, key=lambda each: (len(each.free), each.squares))
    # The first term taken may only have stood in for later ones, or have been the wrong one of a pair.
    others = [each for each in rivals if len(each.free) <= len(fit.free) and each.squares < fit.squares]
    others = [each for each in others if fit.has_band or not each.has_band]
    if len(fit.free) > len(_TERMS["plain"]) + 1:
        others += [each for each in fit.reduced() if not each.is_beaten_by(fit)]
    if others:
        simplest = min(others, key=lambda each: (len(each.free), each.squares))
        fit, rivals = simplest, [fit, *simplest.extended()]
    return SwingFit(fit, [each for each in rivals if not each.is_beaten_by(fit)])
