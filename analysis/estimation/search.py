"""Finds, from the data alone, which tones a recording holds and where it is steady."""

from collections.abc import Iterator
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
_SHORT_SAMPLES = 20_000
# The parts of a recording that are tried in turn as its steady part.
_SEEDS = ((0.4, 1.0), (0.0, 1.0), (0.2, 1.0), (0.3, 0.8), (0.7, 1.0))


@dataclass(frozen=True, eq=False)
class Lines:
    """Steady lines in the voltage, in rising order."""

    frequency_hz: Floats
    amplitude_pu: Floats
    # How far each frequency may be from the truth.
    tolerance_hz: Floats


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


def _amplitudes_pu(fit: Fit, count: int) -> Floats:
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
        fit = fit_lines(baseband, tones_hz)
        steps_hz, sigma_hz = _frequency_steps(baseband, fit, len(tones_hz))
        amplitudes_pu = _amplitudes_pu(fit, len(tones_hz))
        steps_hz[(sigma_hz > 0.05 * bin_hz) | (amplitudes_pu < _WEAK / 4 * amplitudes_pu.max(initial=0))] = 0
        if (abs(steps_hz) <= np.maximum((1 if attempt else 4) * sigma_hz, 2e-5 * bin_hz)).all():
            return tones_hz, fit
        # Close neighbours pull on each other, and full steps would overshoot.
        share = np.interp(_closest_hz(tones_hz) / bin_hz, [1.5, 4], [0.6, 1])
        tones_hz = np.sort(tones_hz + np.clip(share * steps_hz, -bin_hz / 4, bin_hz / 4))
        tones_hz = tones_hz[np.diff(tones_hz, prepend=0) > bin_hz / 2]
    return tones_hz, fit_lines(baseband, tones_hz)


def _with_other_lines(baseband: Baseband, tones_hz: Floats, fit: Fit) -> Floats:
    """The tones, and then the strongest lines that their fit has left in the voltage."""
    found_hz, amplitude_pu = peaks(
        baseband, fit.residual[:, :2], _PADDING, tones_hz, 0.7 / baseband.duration_s
    )
    # A tenth of the highest peak is clear of that peak's side lobes.
    least_pu = max(
        _WEAK * _amplitudes_pu(fit, len(tones_hz)).max(initial=0), amplitude_pu.max(initial=0) / 10
    )
    room = min(MOST_LINES + 1, len(baseband) // 4) - len(tones_hz)
    strongest = np.argsort(-amplitude_pu)[: max(room, 0)]
    return np.append(tones_hz, found_hz[strongest[amplitude_pu[strongest] >= least_pu]])


def _find_lines(baseband: Baseband, tones_hz: Floats) -> Lines:
    """Adds what is missing from `tones_hz`, corrects what is off and drops what is not there."""
    for attempt in range(8):
        baseband = aligned(baseband, tones_hz)
        tones_hz, fit = _refined(baseband, tones_hz)
        more_hz = _with_other_lines(baseband, tones_hz, fit)
        if len(more_hz) == len(tones_hz) or attempt == 7:
            break
        tones_hz = np.sort(more_hz)
    amplitude_pu = _amplitudes_pu(fit, len(tones_hz))
    frequency_hz, power = _spectrum(fit.residual[:, :2], baseband.rate_hz, 1)
    nearby = np.searchsorted(frequency_hz, tones_hz)[:, None] + np.arange(-6, 7)
    noise = np.maximum(power[np.clip(abs(nearby), 1, len(power) - 1)].mean(axis=1), np.median(power))
    least_pu = max(SMALLEST_TONE_PU, _WEAK / 4 * amplitude_pu.max(initial=0))
    real = (amplitude_pu**2 > _POWER_OVER_NOISE * noise) & (amplitude_pu > least_pu)
    tolerance_hz = np.maximum(
        7 * _frequency_steps(baseband, fit, len(tones_hz))[1], 0.003 / baseband.duration_s
    )
    return Lines(tones_hz[real], amplitude_pu[real], tolerance_hz[real])


def other_lines_hz(baseband: Baseband, tones_hz: Floats) -> Floats:
    """Steady lines in the voltage besides these tones and the mains."""
    if len(_with_other_lines(baseband, tones_hz, fit_lines(baseband, tones_hz))) == len(tones_hz):
        return NO_TONES
    found_hz = _find_lines(baseband, tones_hz).frequency_hz
    return found_hz[abs(found_hz[:, None] - tones_hz).min(axis=1, initial=np.inf) > 0.5 / baseband.duration_s]


def _chunk_power(signal: Floats, size: int) -> Floats:
    """The mean square over each run of `size` rows and all channels, one value for each run's first row."""
    total = np.cumsum(np.einsum("nc,nc->n", signal, signal))
    return (total[size - 1 :] - np.append(0, total[:-size])) / size


def _grown(baseband: Baseband, seed: slice, tones_hz: Floats) -> slice:
    """The seed, extended both ways for as long as its own fit goes on describing the data."""
    baseband = aligned(baseband, tones_hz, seed)
    fit = fit_lines(baseband[seed], tones_hz)
    size = min(32, len(fit.signal))
    power = _chunk_power(baseband.signal - fit.values(len(baseband), -seed.start), size)
    excitation = (_amplitudes_pu(fit, len(tones_hz)) ** 2).sum() / 2
    misfit = np.flatnonzero(power > max(2.5 * fit.variance.sum(), 1e-6 * excitation))
    before, after = misfit[misfit < seed.start], misfit[misfit + size > seed.stop]
    start = min(before.max() + size, seed.start) if before.size else 0
    return slice(start, max(after.min(), seed.stop) if after.size else len(baseband))


def _closest_hz(lines_hz: Floats) -> float:
    return float(np.diff(lines_hz, prepend=0).min(initial=np.inf))


def _on_bins_hz(baseband: Baseband, recorded_s: float) -> Floats:
    """The tones, if the recording is a whole number of periods. No window then blurs close ones."""
    bins_hz = np.arange(1, baseband.bandwidth_hz * recorded_s) / recorded_s
    voltage = fit_lines(aligned(baseband, NO_TONES), NO_TONES).residual[:, :2]
    sizes = np.linalg.norm(project(baseband.rates(bins_hz), voltage), axis=1)
    return bins_hz[sizes > max(sizes.max() / 4, 4 * np.median(sizes))][:MOST_LINES]


def _trials(baseband: Baseband, expected_hz: Floats, recorded_s: float) -> Iterator[tuple[slice, Floats]]:
    """Where to look, and which tones to start from."""
    seeds = [slice(int(begin * len(baseband)), int(end * len(baseband))) for begin, end in _SEEDS]
    # Tones that the recording is too short for are not all in it: it is one of a sweep.
    resolving = [seed for seed in seeds if _closest_hz(expected_hz) * baseband[seed].duration_s > 0.9]
    if expected_hz.size and resolving:
        yield from ((seed, expected_hz) for seed in resolving)
        return
    yield from ((seed, NO_TONES) for seed in seeds)
    if len(baseband) < _SHORT_SAMPLES:
        on_bins_hz = _on_bins_hz(baseband, recorded_s)
        yield from (
            (seed, on_bins_hz) for seed in seeds if _closest_hz(on_bins_hz) * baseband[seed].duration_s > 0.9
        )


def steady_lines(baseband: Baseband, expected_hz: Floats, recorded_s: float) -> tuple[slice, Lines] | None:
    """The steady part of a recording, and its lines. None when it has none."""
    best: tuple[float, slice, Lines] | None = None
    for seed, start_hz in _trials(baseband, expected_hz, recorded_s):
        part = baseband[seed]
        lines = _find_lines(part, start_hz)
        count = len(lines.frequency_hz)
        if not count or lines.frequency_hz[lines.amplitude_pu.argmax()] * part.duration_s < 0.9:
            continue
        fit = fit_lines(aligned(part, lines.frequency_hz), lines.frequency_hz)
        misfit = fit.variance.sum() / (lines.amplitude_pu**2).sum()
        # Under two cycles leave too little to estimate a transient from, however well they fit.
        cycles = lines.frequency_hz[-1] * part.duration_s
        score = float(misfit * fit.variance_factors[:count].max()) * (1e6 if cycles < 1.7 else 1)
        if best is None or score < best[0]:
            best = score, seed, lines
        power = _chunk_power(fit.residual, min(32, len(part)))
        # Small, or as even in time and from one sample to the next as noise is.
        change = (np.diff(fit.residual[:, :2], axis=0) ** 2).mean() / (fit.residual[:, :2] ** 2).mean()
        fits = misfit < 1e-4 or (change > 1.5 and power.max() < 2.5 * np.median(power))
        if fits and (start_hz.size or _closest_hz(lines.frequency_hz) * part.duration_s > 1.5):
            break
    if best is None:
        return None
    _, seed, lines = best
    window = _grown(baseband, seed, lines.frequency_hz)
    if window != seed:
        lines = _find_lines(baseband[window], lines.frequency_hz)
    return (window, lines) if len(lines.frequency_hz) else None
