"""Finds the steady part of another tool's recording, which may start up or stop playing its tones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.estimation.lines import aligned, fit_lines
from analysis.estimation.search import MOST_LINES, Lines, closest_hz, find_lines, quick_part
from analysis.signals.exponentials import project

# The parts of a recording that are tried in turn as its steady part.
_SEEDS = ((0.4, 1.0), (0.0, 1.0), (0.2, 1.0), (0.3, 0.8), (0.7, 1.0))
_WANDERING_SEEDS = ((0.0, 1.0), (0.4, 1.0), (0.3, 0.8))
_SHORT_SAMPLES = 20_000
_FEWEST_MOVING = 200
_SMALL_SIGNAL_PU = 0.1


def chunk_power(signal: Floats, size: int) -> Floats:
    """The mean square over each run of `size` rows and all channels, one value for each run's first row."""
    total = np.cumsum(np.einsum("nc,nc->n", signal, signal))
    power: Floats = (total[size - 1 :] - np.append(0, total[:-size])) / size
    return power


def _grown(baseband: Baseband, seed: slice, tones_hz: Floats, has_settled: bool) -> slice:
    """The seed, extended both ways for as long as its own fit goes on describing the data.

    A transient that never settles is best seen whole. Then it is enough that the tones are playing, and that
    the transient is a small signal like them.
    """
    if len(baseband[seed]) == len(baseband):
        return seed
    baseband = aligned(baseband, tones_hz, seed)
    fit = fit_lines(baseband[seed], tones_hz)
    size = min(32, len(fit.signal))
    rest = quick_part(baseband, baseband.signal - fit.values(len(baseband), -seed.start))
    voltage_power = 2 * (abs(fit.weights[: len(tones_hz), :2]) ** 2).sum()
    is_off = chunk_power(rest, size) > max(2.5 * rest[seed].var(axis=0).sum(), 1e-6 * voltage_power)
    if not has_settled and not baseband.trend_order:
        is_off &= (chunk_power(rest[:, :2], size) > voltage_power / 4) | (
            chunk_power(rest[:, 2:], size) > _SMALL_SIGNAL_PU**2
        )
    misfit = np.flatnonzero(is_off)
    before, after = misfit[misfit < seed.start], misfit[misfit + size > seed.stop]
    start = min(before.max() + size, seed.start) if before.size else 0
    return slice(start, max(after.min(), seed.stop) if after.size else len(baseband))


def _on_bins_hz(baseband: Baseband, recorded_s: float) -> Floats:
    """The tones, if the recording is a whole number of periods. No window then blurs close ones."""
    bins_hz = np.arange(1, baseband.bandwidth_hz * recorded_s) / recorded_s
    voltage = fit_lines(aligned(baseband, NO_TONES), NO_TONES).residual[:, :2]
    sizes = np.linalg.norm(project(baseband.rates(bins_hz), voltage), axis=1)
    tones_hz: Floats = bins_hz[sizes > max(sizes.max() / 4, 4 * np.median(sizes))][:MOST_LINES]
    return tones_hz


def _moving(baseband: Baseband) -> tuple[int, int]:
    """The longest run of rows in which the voltage is never at rest, as it is before and after the tones."""
    count, size = len(baseband), len(baseband) // 16
    voltage = fit_lines(aligned(baseband, NO_TONES), NO_TONES).residual[:, :2]
    sums = np.cumsum(np.vstack([[0, 0], voltage]), axis=0)
    variance = chunk_power(voltage, size) - ((sums[size:] - sums[:-size]) ** 2).sum(axis=1) / size**2
    rests = np.r_[-size, np.flatnonzero(variance < np.quantile(variance, 0.8) / 20), count]
    longest = np.diff(rests).argmax()
    start, stop = int(rests[longest]) + size, int(rests[longest + 1])
    return (start, stop) if stop - start > max(count / 5, _FEWEST_MOVING) else (0, count)


def _starts(baseband: Baseband, expected_hz: Floats, recorded_s: float) -> Iterator[tuple[slice, Floats]]:
    """Where to look, and which tones to start from."""
    seeds = [
        slice(start + int(begin * (stop - start)), start + int(end * (stop - start)))
        for start, stop in dict.fromkeys([_moving(baseband), (0, len(baseband))])
        for begin, end in (_WANDERING_SEEDS if baseband.trend_order else _SEEDS)
    ]
    # Tones that the recording is too short for are not all in it: it is one of a sweep.
    resolving = [seed for seed in seeds if closest_hz(expected_hz) * baseband[seed].duration_s > 0.9]
    if 0 < len(expected_hz) <= MOST_LINES and resolving:
        yield from ((seed, expected_hz) for seed in resolving)
        return
    yield from ((seed, NO_TONES) for seed in seeds)
    if len(baseband) < _SHORT_SAMPLES:
        on_bins_hz = _on_bins_hz(baseband, recorded_s)
        yield from (
            (seed, on_bins_hz) for seed in seeds if closest_hz(on_bins_hz) * baseband[seed].duration_s > 0.9
        )


@dataclass(frozen=True, eq=False)
class _Trial:
    seed: slice
    lines: Lines
    # In proportion to the variance that the result would have.
    score: float
    good_enough: bool
    # The longest stretch of the seed that the lines describe far better than its worst.
    calm: slice


def _try(baseband: Baseband, seed: slice, start_hz: Floats) -> _Trial | None:
    part = baseband[seed]
    # A jump is a sum of sines too, but nearly all of its change comes in one sample.
    steps = abs(np.diff(part.vectors[:, 0])) ** 2
    if steps.max() > steps.sum() / 4:
        return None
    lines = find_lines(part, start_hz)
    found_hz = lines.frequency_hz
    if not found_hz.size or found_hz[lines.amplitude_pu.argmax()] * part.duration_s < 0.9:
        return None
    fit = fit_lines(aligned(part, found_hz), found_hz)
    # A grid that wanders keeps the device's current moving, so then only the voltage can be steady.
    residual = quick_part(part, fit.residual[:, :2]) if part.trend_order else fit.residual
    variance = residual.var(axis=0) if part.trend_order else fit.variance
    misfit = float(variance.sum() / (lines.amplitude_pu**2).sum())
    score = misfit * float(fit.variance_factors[: len(found_hz)].max())
    if found_hz[-1] * part.duration_s < 1.7:
        score *= 1e6  # too few cycles to estimate a transient from, however well they fit

    size = min(32, len(part))
    power = chunk_power(residual, size)
    # Small, or as even in time and as changeable from one sample to the next as noise is.
    change = (np.diff(residual[:, :2], axis=0) ** 2).mean() / variance[:2].mean()
    fits = misfit < 1e-4 or (change > 1.5 and power.max() < 2.5 * np.median(power))
    # What is left of a wander is slow, and so less even.
    fits |= part.trend_order > 0 and power.max() < 6 * np.median(power)
    resolved = start_hz.size > 0 or closest_hz(found_hz) * part.duration_s > 1.5
    if not resolved:
        score *= 1e3  # with a line in every bin, anything fits
    breaks = np.concatenate([[-size], np.flatnonzero(power > 6 * np.median(power)), [len(part)]])
    longest = np.diff(breaks).argmax()
    calm = slice(seed.start + breaks[longest] + size, seed.start + breaks[longest + 1])
    return _Trial(seed, lines, score, bool(fits and resolved), calm)


def _trials(baseband: Baseband, expected_hz: Floats, recorded_s: float) -> Iterator[_Trial]:
    for seed, start_hz in _starts(baseband, expected_hz, recorded_s):
        if trial := _try(baseband, seed, start_hz):
            yield trial
            # A second try leaves out a disturbed end, and the weak lines that only made up for it.
            lines = trial.lines
            strong_hz = lines.frequency_hz[lines.amplitude_pu > 0.3 * lines.amplitude_pu.max()]
            window = trial.calm if 2 * len(baseband[trial.calm]) > len(baseband[seed]) else seed
            differs = window != seed or len(strong_hz) < len(lines.frequency_hz)
            possible = closest_hz(strong_hz) * baseband[window].duration_s > 1.5
            if differs and possible and (second := _try(baseband, window, strong_hz)):
                yield second


def steady_lines(baseband: Baseband, expected_hz: Floats, recorded_s: float) -> tuple[slice, Lines] | None:
    """The steady part of a recording, and its lines. None when it has none."""
    tried = []
    for trial in _trials(baseband, expected_hz, recorded_s):
        tried.append(trial)
        if trial.good_enough:
            break
    if not tried:
        return None
    best = min(tried, key=lambda trial: trial.score)
    window = _grown(baseband, best.seed, best.lines.frequency_hz, best.good_enough)
    lines = find_lines(baseband[window], best.lines.frequency_hz) if window != best.seed else best.lines
    return (window, lines) if lines.frequency_hz.size else None
