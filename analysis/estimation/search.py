"""Finds, from the data alone, which steady lines a stretch of voltage holds."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.estimation.lines import NOISE_FLOOR_PU, Fit, aligned, fit_lines
from analysis.estimation.ripple import ripple_from_hz
from analysis.signals.exponentials import project

MOST_LINES = 256
SMALLEST_TONE_PU = 2e-5
# The share of the strongest tone down to which lines are looked for.
_WEAK = 0.01
_POWER_OVER_NOISE = 20.0
# Lower, since wander covers few bins in which chance could make a peak.
_POWER_OVER_WANDER = 10.0
_PADDING = 4
# In `spectrum_of`, white noise has this many times its variance over the number of samples.
HANN_POWER = 6.0
# A line is told from a trend from this many times the frequency that the trend follows.
CLEAR_OF_TREND = 1.4
# The grid wanders in angle. This share of that power may reach the magnitude, through an impedance.
_WANDER_ON_MAGNITUDE = 0.03
_QUICK_S = 0.01
_WANDER_HZ = 0.1


@dataclass(frozen=True, eq=False)
class Lines:
    """Steady lines in the voltage, in rising order."""

    frequency_hz: Floats
    amplitude_pu: Floats
    # How far each frequency may be from the truth.
    tolerance_hz: Floats

    def __getitem__(self, chosen: np.ndarray) -> "Lines":
        return Lines(self.frequency_hz[chosen], self.amplitude_pu[chosen], self.tolerance_hz[chosen])


def closest_hz(lines_hz: Floats) -> float:
    return float(np.diff(lines_hz, prepend=0).min(initial=np.inf))


def spectrum_of(voltage: Floats, rate_hz: float, padding: int) -> tuple[Floats, Floats]:
    """Frequencies, and the squared amplitude of the d and q voltage together."""
    from scipy.fft import next_fast_len

    window, size = np.hanning(len(voltage)), next_fast_len(padding * len(voltage), real=True)
    spectrum = np.fft.rfft(voltage.T * (2 * window / window.sum()), size)
    return np.arange(spectrum.shape[1]) * (rate_hz / size), (spectrum.real**2 + spectrum.imag**2).sum(axis=0)


def _wander_power(baseband: Baseband, frequency_hz: Floats) -> Floats:
    """The level of the grid's wander in `spectrum_of`. A line that the trend can imitate is all wander."""
    power = HANN_POWER / len(baseband) * baseband.wander.variance(frequency_hz)
    return np.where(frequency_hz < CLEAR_OF_TREND * baseband.wander.followed_hz, np.inf, power)


def peaks(
    baseband: Baseband, voltage: Floats, padding: int, known_hz: Floats, clear_hz: float
) -> tuple[Floats, Floats]:
    """The frequencies and amplitudes of the peaks that stand out of the noise, away from known lines."""
    frequency_hz, power = spectrum_of(voltage, baseband.rate_hz, padding)
    power = power[frequency_hz <= baseband.bandwidth_hz]
    middle = power[1:-1]
    white = float(np.median(power[::padding]))
    least = max(_POWER_OVER_NOISE * white, SMALLEST_TONE_PU**2)
    tops = 1 + np.flatnonzero((middle > power[:-2]) & (middle >= power[2:]) & (middle > least))
    if baseband.trend_order:
        wander = _POWER_OVER_WANDER * _wander_power(baseband, frequency_hz[tops])
        on_magnitude = spectrum_of(voltage[:, :1], baseband.rate_hz, padding)[1][tops]
        tops = tops[
            (power[tops] > wander) | (on_magnitude > np.maximum(_WANDER_ON_MAGNITUDE * wander, least))
        ]
    found_hz = frequency_hz[tops]
    to_mains_hz = abs(found_hz - baseband.frame_hz * np.round(found_hz / baseband.frame_hz))
    free = np.minimum(to_mains_hz, abs(found_hz[:, None] - known_hz).min(axis=1, initial=np.inf)) > clear_hz
    return found_hz[free], np.sqrt(power[tops[free]])


def highest_line_hz(late: Baseband) -> float:
    """A first, rough look, which tells how much bandwidth the search needs. Switching ripple is left out."""
    polar = np.column_stack([abs(late.vectors[:, 0]), np.unwrap(np.angle(late.vectors[:, 0]))])
    ramp = np.linspace(-1, 1, len(late))
    polar -= polar.mean(axis=0) + np.outer(ramp, ramp @ polar / (ramp @ ramp))
    found_hz, amplitude_pu = peaks(late, polar, 1, NO_TONES, 1.5 / late.duration_s)
    # The harmonics of a grid that wanders are broad.
    order = np.round(found_hz / late.frame_hz)
    is_beside = abs(found_hz - order * late.frame_hz) < order * _WANDER_HZ + 1.5 / late.duration_s
    clear = ~(is_beside & (order % 6 == 0))
    clear &= found_hz < ripple_from_hz(found_hz, amplitude_pu, late)
    found_hz, amplitude_pu = found_hz[clear], amplitude_pu[clear]
    return float(found_hz[amplitude_pu >= _WEAK / 2 * amplitude_pu.max(initial=0)].max(initial=0))


def quick_part(baseband: Baseband, residual: Floats) -> Floats:
    """Without the wander that a trend has left, and with white noise as large as it was."""
    if not baseband.trend_order:
        return residual
    lag = min(max(1, round(_QUICK_S * baseband.rate_hz)), len(residual) // 2)
    change = (residual[lag:] - residual[:-lag]) / np.sqrt(2)
    return np.vstack([change[:lag], change])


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
    tones_hz = fit.rates[:count].imag * baseband.rate_hz / (2 * np.pi)
    # Ripple and other lines beyond the bandwidth do not disturb a tone.
    in_band = np.fft.rfft(quick_part(baseband, fit.residual[:, :2]), axis=0)[
        : 1 + int(baseband.bandwidth_hz * baseband.duration_s)
    ]
    white = (abs(in_band) ** 2).mean(axis=0).max() / len(baseband) + NOISE_FLOOR_PU**2
    on_angle = abs(weights[:, 1]) ** 2 / ((abs(weights) ** 2).sum(axis=1) + NOISE_FLOOR_PU**2)
    variance = white + on_angle * baseband.wander.variance(tones_hz)
    return pull / stiffness / (2 * np.pi), np.sqrt(variance / (2 * stiffness)) / (2 * np.pi)


def clock_ratio(baseband: Baseband, tones_hz: Floats, others_hz: Floats) -> float:
    """The tones' frequencies on the recorder's clock, over those that were set. It is 1 unless that shows."""
    ratio = 1.0
    for _ in range(3):
        fit = fit_lines(baseband, np.append(ratio * tones_hz, others_hz))
        steps_hz, sigma_hz = _frequency_steps(baseband, fit, len(tones_hz))
        weights = (tones_hz / sigma_hz) ** 2
        step = float(np.average(steps_hz / tones_hz, weights=weights))
        if abs(step) < max(5 / np.sqrt(weights.sum()), 2e-5 / (baseband.duration_s * tones_hz.max())):
            break
        ratio += step
    return ratio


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
        tones_hz = tones_hz[np.diff(tones_hz, prepend=baseband.wander.followed_hz) > bin_hz / 2]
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
    frequency_hz, power = spectrum_of(fit.residual[:, :2], baseband.rate_hz, 1)
    nearby = np.searchsorted(frequency_hz, tones_hz)[:, None] + np.arange(-6, 7)
    # Wander is steep, and `peaks` has allowed for it.
    close_by = 0 if baseband.trend_order else power[np.clip(abs(nearby), 1, len(power) - 1)].mean(axis=1)
    noise = np.maximum(close_by, np.median(power))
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
