"""The response to a jump that a scan predicts, behind any test impedance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.interpolation import SIGMAS
from analysis.frequency.rational import Rational, best_fits, fit_rational, fit_residues, relocated
from analysis.frequency.response import Response, series_impedance
from analysis.judging.checks import Verdict
from analysis.judging.jump_limits import JumpMethod
from analysis.jump.outcome import JumpOutcome, evaluate
from analysis.jump.transient import Jump, Transient

FEWEST_TONES = 6
_STEP_S = 1e-4
_FINEST_ERROR = 2e-4  # No fit is asked to come closer than this share of the admittance.
# A fit has to come this close to every tone beyond its noise, and to most tones whatever their noise.
_WORST_MISFIT, _USUAL_MISFIT = 0.05, 0.1
_LOWEST_NEEDED_HZ, _HIGHEST_NEEDED_F0 = 3.0, 1.2
_RISING_ORDER, _RISING_RELOCATIONS = 6, 6
# In multiples of the highest tone.
_FAST_POLES = (4, 2, 8)
_EDGE_S = 0.003
_LINEAR_WITHIN = 0.1
_CYCLES_BEFORE, _EARLY_CYCLES = 1.5, 2


@dataclass(frozen=True, eq=False)
class PredictedJump:
    """The intervals span the three best fits. They leave out the device's limits, which no scan sees."""

    # None when no model fits the scan.
    outcome: JumpOutcome | None
    impedance_pu: complex
    order: int
    misfit: float  # the worst tone's error, as a share of the admittance there
    doubts: tuple[str, ...]

    @property
    def would(self) -> Verdict:
        """What a jump test is expected to give. It is never a check's verdict."""
        return self.outcome.verdict if self.outcome and not self.doubts else "inconclusive"

    @property
    def summary(self) -> str:
        """Only a prediction with no doubt says whether it is within the limits."""
        if self.outcome is None:
            return "; ".join((*self.doubts, "so there are no figures"))
        if not self.doubts:
            return self.outcome.summary
        return "; ".join((*self.doubts, f"roughly, {', '.join(map(str, self.outcome.criteria))}"))


@dataclass(frozen=True)
class Departure:
    """Where a measured response is furthest from the predicted one."""

    share: float  # of the larger peak
    time_s: float
    # Beyond what noise and a fit explain.
    is_real: bool


def departure(measured: JumpOutcome, predicted: PredictedJump) -> Departure | None:
    """It is real where |measured - predicted| > `_LINEAR_WITHIN` peak + 2 noise band."""
    if predicted.outcome is None:
        return None
    seen, expected = measured.trace, predicted.outcome.trace
    # On the edge itself, a difference is one of timing.
    compared = (seen.time_s > _EDGE_S + measured.transient.timing_s) & (seen.time_s <= expected.end_s)
    time_s = seen.time_s[compared]
    difference_pu = abs(seen.change_pu[compared] - np.interp(time_s, expected.time_s, expected.change_pu))
    scale_pu = max(abs(seen.change_pu).max(), abs(expected.change_pu).max())
    is_real = not predicted.doubts and difference_pu.max() > _LINEAR_WITHIN * scale_pu + 2 * seen.band_pu
    return Departure(
        float(difference_pu.max() / scale_pu), float(time_s[difference_pu.argmax()]), bool(is_real)
    )


def _range_doubts(response: Response) -> Iterator[str]:
    lowest_hz, highest_hz = response.frequency_hz.min(), response.frequency_hz.max()
    if highest_hz < _HIGHEST_NEEDED_F0 * response.f0_hz:
        yield f"the scan ends at {highest_hz:.3g} Hz, so the first milliseconds are a guess"
    if lowest_hz > _LOWEST_NEEDED_HZ:
        yield f"the scan starts at {lowest_hz:.3g} Hz, so the slow part is a guess"


def _rising_fits(frequency_hz: Floats, admittance: Complexes, sigma: Floats) -> list[Rational]:
    """For an admittance that still rises at the highest tone, as a filter's capacitor does on a stiff grid.

    The poles are those of a fit with D + s E beside them. Two fast poles then take the place of those terms.
    The scan cannot tell where they are, so each fit has them elsewhere.
    """
    poles = fit_rational(
        frequency_hz, admittance, 1 / sigma, min(_RISING_ORDER, len(frequency_hz) // 2)
    ).poles
    slowest = poles.real.max() / 2
    for _ in range(_RISING_RELOCATIONS):
        zeros = relocated(frequency_hz, admittance, 1 / sigma, poles, powers=2)
        poles = np.minimum(-abs(zeros.real), slowest) + 1j * zeros.imag
    choices = (
        np.append(poles, -2 * np.pi * frequency_hz.max() * times * np.array([1, 2])) for times in _FAST_POLES
    )
    return [Rational(each, fit_residues(frequency_hz, admittance, 1 / sigma, each)) for each in choices]


def _misses(errors: Floats, noise: Floats) -> bool:
    """Both are shares of the admittance at each tone, and the noise is a standard uncertainty."""
    return bool(np.any(errors > _WORST_MISFIT + SIGMAS * noise) or np.median(errors) > _USUAL_MISFIT)


@lru_cache(maxsize=4)  # Both directions of a jump ask for the same.
def _fits_behind(response: Response, impedance_pu: complex) -> tuple[list[Rational], Floats, Floats]:
    """Stable fits of (1 + Y Z)^-1 Y, best first; and the best one's relative error and the noise.

    The branch is added before the fit, so that what is stable by construction is the whole circuit.
    """
    frequency_hz, terminal = response.frequency_hz, response.admittance_pu
    series = series_impedance(impedance_pu, frequency_hz, response.f0_hz)
    admittance = np.linalg.solve(np.eye(2) + terminal @ series, terminal).reshape(-1, 4).astype(complex)
    size = np.linalg.norm(admittance, axis=1)
    # A sensor's error is smooth, so a fit can follow it.
    noise = np.linalg.norm(replace(response, variants=()).admittance_sigma, axis=(1, 2))
    noise /= np.linalg.norm(terminal, axis=(1, 2))
    for fitting in (best_fits, _rising_fits):
        fits = fitting(frequency_hz, admittance, size / 2 * np.hypot(noise, _FINEST_ERROR))
        errors = np.linalg.norm(fits[0].at(frequency_hz) - admittance, axis=1) / size
        if not _misses(errors, noise):
            break
    return fits, errors, noise


def predict_jump(response: Response, jump: Jump, impedance_pu: complex, method: JumpMethod) -> PredictedJump:
    """`response` is at the terminals. The whole jump goes through the admittance, and power is v times i."""
    if len(response.frequency_hz) < FEWEST_TONES:
        raise InputError(f"a step cannot be predicted from fewer than {FEWEST_TONES} tones")
    fits, errors, noise = _fits_behind(response, impedance_pu)
    doubts, outcome = [*response.doubts, *_range_doubts(response)], None
    if _misses(errors, noise):
        doubts.append(f"behind this impedance, the best stable model misses the scan by {errors.max():.0%}")
    else:
        views = [_Circuit(fit, response, impedance_pu, method.observation_s).after(jump) for fit in fits]
        outcome = evaluate(views, views[0], jump, method)
        doubts += outcome.doubts
    return PredictedJump(outcome, impedance_pu, len(fits[0].poles), float(errors.max()), tuple(doubts))


class _Circuit:
    """The fitted device behind its branch, as a linear system that the source's voltage drives."""

    def __init__(self, fit: Rational, response: Response, impedance_pu: complex, duration_s: float) -> None:
        self._point, self._f0_hz, self._impedance_pu = response.operating_point, response.f0_hz, impedance_pu
        self._source_pu = self._point.moved(impedance_pu)
        self._time_s = np.arange(round(duration_s / _STEP_S), dtype=float) * _STEP_S
        # The current as d + jq, and its slope, after a unit step of the source on d and on q: (2, 2, times).
        steps = np.array(fit.step(_STEP_S, len(self._time_s))).reshape(2, -1, 2, 2)
        currents = -(steps[:, :, 0] + 1j * steps[:, :, 1]).swapaxes(1, 2)
        self._spectra = np.fft.fft(currents, 2 * len(self._time_s))

    def _changes(self, source_change_pu: Complexes) -> tuple[Complexes, Complexes]:
        """Of the terminals: di is the step response convolved with the source's increments du, and

        dv = du + Z di + (X / w0) d(di)/dt.
        """
        count = len(self._time_s)
        increments = np.diff([source_change_pu.real, source_change_pu.imag], prepend=0)
        current, slope = np.fft.ifft((self._spectra * np.fft.fft(increments, 2 * count)).sum(axis=1))[
            :, :count
        ]
        inductance = self._impedance_pu.imag / (2 * np.pi * self._f0_hz)
        return source_change_pu + self._impedance_pu * current + inductance * slope, current

    def _device_angle_rad(self, jump: Jump) -> Floats:
        """A device's angle moves with the energy E that it has given: a(t) = jump s E(t) / E(end).

        s is the share of the early power that has gone by the end.
        """
        if jump.kind != "phase":
            return np.zeros_like(self._time_s)
        voltage, current = self._changes(np.full(len(self._time_s), 1j * self._source_pu * jump.size_pu))
        power = voltage * self._point.current_pu.conjugate() + self._point.v_pu * current.conj()
        energy = np.cumsum(-np.sign(jump.size) * power.real)
        early = round(_EARLY_CYCLES / self._f0_hz / _STEP_S)
        if min(energy[early], energy[-1]) <= 0:
            return np.zeros_like(energy)
        gone = 1 - (energy[-1] - energy[-early - 1]) / energy[early]
        angle_rad: Floats = jump.size_pu * np.clip(gone * energy / energy[-1], 0, 2)
        return angle_rad

    def after(self, jump: Jump) -> Transient:
        """A device is linear in its own frame, which follows the jump. In any other, the power never returns.

        In the frame of the angle a, the source has changed by u (ratio exp(-ja) - 1). The frame's own turn
        acts as a further j a u, and the linear system's answer to that, j a (v, i), is taken off again.
        """
        angle_rad = self._device_angle_rad(jump)
        frame = np.exp(1j * angle_rad)
        changes = self._changes(self._source_pu * (jump.ratio / frame - 1 + 1j * angle_rad))
        before = round(_CYCLES_BEFORE / self._f0_hz / _STEP_S)
        voltage, current = (
            np.concatenate([np.full(before, steady), (steady * (1 - 1j * angle_rad) + change) * frame])
            for steady, change in zip((self._point.v_pu, self._point.current_pu), changes, strict=True)
        )
        return Transient(self._f0_hz, np.arange(-before, len(frame), dtype=float) * _STEP_S, voltage, current)
