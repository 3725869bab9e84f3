"""Finds, from the data alone, which steady lines a stretch of voltage holds."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.estimation.lines import NOISE_FLOOR_PU, Fit, aligned, fit_lines
from analysis.exponentials import project

MOST_LINES = 256
SMALLEST_TONE_PU = 2e-5
# The share of the strongest tone down to which lines are looked for.
_WEAK = 0.01
_POWER_OVER_NOISE = 20.0
_PADDING = 4


@dataclass(frozen=True, eq=False)
class Lines:
    """Steady lines in the voltage, in rising order."""

    frequency_hz: Floats
    amplitude_pu: Floats
    # How far each frequency may be from the truth.
    tolerance_hz: Floats


def closest_hz(lines_hz: Floats) -> float:
    return float(np.diff(lines_hz, prepend=0).min(initial=np.inf))


def _spectrum(voltage: Floats, rate_hz: float, padding: int) -> tuple[Floats, Floats]:
    """Frequencies, and the squared amplitude of the d and q voltage together."""
    from scipy.fft import next_fast_len

    window, size = np.hanning(len(voltage)), next_fast_len(padding * len(voltage), real=True)
    spectrum = np.fft.rfft(voltage.T * (2 * window / window.sum()), size)
    return np.arange(spectrum.shape[1]) * (rate_hz / size), (spectrum.real**2 + spectrum.imag**2).sum(axis=0)


def peaks(
    baseband: Baseband, voltage: Floats, padding: int, known_hz: Floats, clear_hz: float
) -> tuple[Floats, Floats]:
    """The frequencies and amplitudes of the peaks that stand out of the noise, away from known lines."""
    frequency_hz, power = _spectrum(voltage, baseband.rate_hz, padding)
    power = power[frequency_hz <= baseband.bandwidth_hz]
    least = max(_POWER_OVER_NOISE * float(np.median(power[::padding])), SMALLEST_TONE_PU**2)
    middle = power[1:-1]
    tops = 1 + np.flatnonzero((middle > power[:-2]) & (middle >= power[2:]) & (middle > least))
    found_hz = frequency_hz[tops]
    to_mains_hz = abs(found_hz - baseband.frame_hz * np.round(found_hz / baseband.frame_hz))
    free = np.minimum(to_mains_hz, abs(found_hz[:, None] - known_hz).min(axis=1, initial=np.inf)) > clear_hz
    return found_hz[free], np.sqrt(power[tops[free]])


def highest_line_hz(late: Baseband) -> float:
    """A first, rough look, which tells how much bandwidth the search needs."""
    polar = np.column_stack([abs(late.vectors[:, 0]), np.unwrap(np.angle(late.vectors[:, 0]))])
    ramp = np.linspace(-1, 1, len(late))
    polar -= polar.mean(axis=0) + np.outer(ramp, ramp @ polar / (ramp @ ramp))
    found_hz, amplitude_pu = peaks(late, polar, 1, NO_TONES, 1.5 / late.duration_s)
    return float(found_hz[amplitude_pu >= _WEAK / 2 * amplitude_pu.max(initial=0)].max(initial=0))


def amplitudes_of(fit: Fit, count: int) -> Floats:
    amplitudes: Floats = 2 * np.linalg.norm(fit.weights[:count, :2], axis=1)
    return amplitudes


def _frequency_steps(baseband: Baseband, fit: Fit, count: int) -> tuple[Floats, Floats]:
    """A Newton step on each tone's frequency, and that frequency's standard uncertainty."""
    time_s = (np.arange(len(baseband)) - (len(baseband) - 1) / 2) / baseband.rate_hz
    weights = fit.weights[:count, :2]
    pull = (weights.conj() * project(fit.rates[:count], fit.residual[:, :2] * time_s[:, None])).imag.sum(
        axis=1
    )
    stiffness = (time_s @ time_s) * ((abs(weights) ** 2).sum(axis=1) + NOISE_FLOOR_PU**2)
    return pull / stiffness / (2 * np.pi), np.sqrt(fit.variance[:2].max() / (2 * stiffness)) / (2 * np.pi)


def _refined(baseband: Baseband, tones_hz: Floats) -> tuple[Floats, Fit]:
    """Frequencies that the data do not contradict stay exactly as they are."""
    bin_hz = 1 / baseband.duration_s
    for attempt in range(16):
        # With few cycles, an error in the lowest tone tilts the frame, and the tilt passes for more lines.
        if attempt and tones_hz.min(initial=np.inf) < 8 * bin_hz:
            baseband = aligned(baseband, tones_hz)
        fit = fit_lines(baseband, tones_hz)
        steps_hz, sigma_hz = _frequency_steps(baseband, fit, len(tones_hz))
        amplitudes_pu = amplitudes_of(fit, len(tones_hz))
        steps_hz[(sigma_hz > 0.05 * bin_hz) | (amplitudes_pu < _WEAK / 4 * amplitudes_pu.max(initial=0))] = 0
        if (abs(steps_hz) <= np.maximum((1 if attempt else 4) * sigma_hz, 2e-5 * bin_hz)).all():
            return tones_hz, fit
        # Close neighbours pull on each other, and full steps would overshoot.
        share = np.interp(closest_hz(tones_hz) / bin_hz, [1.5, 4], [0.6, 1])
        tones_hz = np.sort(tones_hz + np.clip(share * steps_hz, -bin_hz / 4, bin_hz / 4))
        tones_hz = tones_hz[np.diff(tones_hz, prepend=0) > bin_hz / 2]
    return tones_hz, fit_lines(baseband, tones_hz)


def _with_other_lines(baseband: Baseband, tones_hz: Floats, fit: Fit) -> Floats:
    """The tones, and then the strongest lines that their fit has left in the voltage."""
    found_hz, amplitude_pu = peaks(
        baseband, fit.residual[:, :2], _PADDING, tones_hz, 0.7 / baseband.duration_s
    )
    # A tenth of the highest peak is clear of that peak's side lobes.
    least_pu = max(_WEAK * amplitudes_of(fit, len(tones_hz)).max(initial=0), amplitude_pu.max(initial=0) / 10)
    room = min(MOST_LINES + 1, len(baseband) // 4) - len(tones_hz)
    strongest = np.argsort(-amplitude_pu)[: max(room, 0)]
    return np.append(tones_hz, found_hz[strongest[amplitude_pu[strongest] >= least_pu]])


def find_lines(baseband: Baseband, tones_hz: Floats) -> Lines:
    """Adds what is missing from `tones_hz`, corrects what is off and drops what is not there."""
    for attempt in range(8):
        baseband = aligned(baseband, tones_hz)
        tones_hz, fit = _refined(baseband, tones_hz)
        more_hz = _with_other_lines(baseband, tones_hz, fit)
        if len(more_hz) == len(tones_hz) or attempt == 7:
            break
        tones_hz = np.sort(more_hz)
    amplitude_pu = amplitudes_of(fit, len(tones_hz))
    frequency_hz, power = _spectrum(fit.residual[:, :2], baseband.rate_hz, 1)
    nearby = np.searchsorted(frequency_hz, tones_hz)[:, None] + np.arange(-6, 7)
    noise = np.maximum(power[np.clip(abs(nearby), 1, len(power) - 1)].mean(axis=1), np.median(power))
    least_pu = max(SMALLEST_TONE_PU, _WEAK / 4 * amplitude_pu.max(initial=0))
    real = (amplitude_pu**2 > _POWER_OVER_NOISE * noise) & (amplitude_pu > least_pu)
    tolerance_hz = np.maximum(
        7 * _frequency_steps(baseband, fit, len(tones_hz))[1], 0.003 / baseband.duration_s
    )
    return Lines(tones_hz[real], amplitude_pu[real], np.minimum(tolerance_hz, 0.03 * tones_hz)[real])


def other_lines_hz(baseband: Baseband, tones_hz: Floats) -> Floats:
    """Steady lines in the voltage besides these tones and the mains."""
    if len(_with_other_lines(baseband, tones_hz, fit_lines(baseband, tones_hz))) == len(tones_hz):
        return NO_TONES
    found_hz = find_lines(baseband, tones_hz).frequency_hz
    others_hz: Floats = found_hz[
        abs(found_hz[:, None] - tones_hz).min(axis=1, initial=np.inf) > 0.5 / baseband.duration_s
    ]
    return others_hz
