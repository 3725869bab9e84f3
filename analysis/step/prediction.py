"""The step that a scan predicts, behind any test impedance."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.checks import Verdict
from analysis.codes import StepMethod
from analysis.errors import InputError
from analysis.rational import Rational, best_fits
from analysis.response import Response, series_impedance
from analysis.step.outcome import Outcome, evaluate
from analysis.step.transient import Jump, Transient

_STEP_S = 1e-4
FEWEST_TONES = 6
_FINEST_ERROR = 2e-4  # No fit is asked to come closer than this share of the admittance.
_WORST_MISFIT = 0.05
_EDGE_S = 0.003
_LINEAR_WITHIN = 0.1


@dataclass(frozen=True, eq=False)
class PredictedStep:
    """The intervals span the three best fits. They leave out the device's limits, which no scan sees."""

    outcome: Outcome
    impedance_pu: complex
    order: int
    misfit: float  # the worst tone's error, as a share of the admittance there
    doubts: tuple[str, ...]

    @property
    def would(self) -> Verdict:
        """What a step test is expected to give. It is never a check's verdict."""
        return "inconclusive" if self.doubts else self.outcome.verdict


@dataclass(frozen=True)
class Departure:
    """Where a measured step is furthest from the predicted one."""

    share: float  # of the larger peak
    time_s: float
    # Beyond what noise and a fit explain.
    is_real: bool


def departure(measured: Outcome, predicted: PredictedStep) -> Departure:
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


def predict_step(response: Response, jump: Jump, impedance_pu: complex, method: StepMethod) -> PredictedStep:
    """`response` is at the terminals. The whole jump goes through the admittance, and power is v times i."""
    frequency_hz = response.frequency_hz
    if len(frequency_hz) < FEWEST_TONES:
        raise InputError(f"a step cannot be predicted from fewer than {FEWEST_TONES} tones")
    terminal = response.admittance_pu
    series = series_impedance(impedance_pu, frequency_hz, response.f0_hz)
    # The branch is added before the fit, so that what is stable by construction is the whole circuit.
    admittance = np.linalg.solve(np.eye(2) + terminal @ series, terminal).reshape(-1, 4).astype(complex)
    size = np.linalg.norm(admittance, axis=1)
    noise = np.linalg.norm(response.admittance_sigma, axis=(1, 2)) / np.linalg.norm(terminal, axis=(1, 2))
    fits = best_fits(frequency_hz, admittance, size / 2 * np.hypot(noise, _FINEST_ERROR))
    errors = np.linalg.norm(fits[0].at(frequency_hz) - admittance, axis=1) / size

    doubts = list(response.doubts)
    if frequency_hz.max() < 1.2 * response.f0_hz:
        doubts.append(f"the scan ends at {frequency_hz.max():.3g} Hz, so the first milliseconds are a guess")
    if frequency_hz.min() > 3:
        doubts.append(f"the scan starts at {frequency_hz.min():.3g} Hz, so the slow part is a guess")
    if np.any(errors > _WORST_MISFIT + 3 * noise):
        doubts.append(
            f"no stable model comes within {100 * errors.max():.0f} % of the scan behind this impedance"
        )
    best, *others = (_transient(fit, response, jump, impedance_pu, method.observation_s) for fit in fits)
    outcome = evaluate([best, *others], best, jump, method)
    return PredictedStep(
        outcome, impedance_pu, len(fits[0].poles), float(errors.max()), (*doubts, *outcome.doubts)
    )


def _transient(
    fit: Rational, response: Response, jump: Jump, impedance_pu: complex, duration_s: float
) -> Transient:
    point, f0_hz = response.operating_point, response.f0_hz
    source_pu = point.moved(impedance_pu)
    time_s = np.arange(round(duration_s / _STEP_S), dtype=float) * _STEP_S
    # The current as d + jq, and its slope, after a unit step of the source on d and on q.
    steps = -np.einsum("ktij,i->kjt", np.array(fit.step(time_s)).reshape(2, -1, 2, 2), np.array([1, 1j]))
    spectra = np.fft.fft(steps, 2 * len(time_s))

    def changes(source_change_pu: Complexes) -> tuple[Complexes, Complexes]:
        """Of the terminal voltage and the current."""
        increments = np.diff([source_change_pu.real, source_change_pu.imag], prepend=0)
        moved, slope = np.fft.ifft((spectra * np.fft.fft(increments, 2 * len(time_s))).sum(1))[
            :, : len(time_s)
        ]
        return source_change_pu + impedance_pu * moved + impedance_pu.imag * slope / (
            2 * np.pi * f0_hz
        ), moved

    turned_rad = np.zeros_like(time_s)
    if jump.kind == "phase":
        voltage, current = changes(np.full(len(time_s), 1j * source_pu * jump.size_pu))
        power = (voltage * point.current_pu.conjugate() + point.v_pu * current.conj()).real
        turned_rad = jump.size_pu * _share_followed(-np.sign(jump.size) * power, round(2 / f0_hz / _STEP_S))
    # A device is linear in its own frame, which follows the jump. Without this, the power would never return.
    frame = np.exp(1j * turned_rad)
    voltage, current = changes(source_pu * (jump.ratio / frame - 1 + 1j * turned_rad))
    voltage = (point.v_pu * (1 - 1j * turned_rad) + voltage) * frame
    current = (point.current_pu * (1 - 1j * turned_rad) + current) * frame

    before = np.ones(round(1.5 / f0_hz / _STEP_S))
    return Transient(
        f0_hz,
        np.arange(-len(before), len(time_s), dtype=float) * _STEP_S,
        np.concatenate([point.v_pu * before, voltage]),
        np.concatenate([point.current_pu * before, current]),
    )


def _share_followed(power_pu: Floats, early_count: int) -> Floats:
    """How much of a phase jump the device has followed: its angle moves with the energy that it has given."""
    energy = np.cumsum(power_pu)
    if min(energy[early_count], energy[-1]) <= 0:
        return np.zeros_like(energy)
    in_the_end = 1 - power_pu[-early_count:].sum() / energy[early_count]
    share: Floats = np.clip(energy / energy[-1] * in_the_end, 0, 2)
    return share
