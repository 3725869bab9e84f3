"""Square waves and pseudo-random sequences, which have more lines than a search can find one by one."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.estimation.lines import NOISE_FLOOR_PU, aligned, fit_lines
from analysis.estimation.naming import roundest
from analysis.estimation.search import MOST_LINES
from analysis.estimation.steady import chunk_power
from analysis.signals.exponentials import project, synthesise

# With fewer lines, the search finds each by itself.
_FEWEST_LINES = 32
_EDGE_S = 0.01
# Of the correlation of the voltage with itself a period later.
_LEAST_CORRELATION, _AS_GOOD = 0.4, 0.9
# How well the period is known, in samples over the whole record.
_TIMING_SAMPLES = 0.3
# A harmonic is driven from this share of an envelope that falls as 1 / f from every line below it.
_DRIVEN_SHARE = 0.05
# Over the noise: the amplitudes from which a harmonic is seen, and from which it is worth measuring.
_SEEN, _MEASURABLE = 3.0, 8.0
_FEWEST_TONES = 5
# Of the power: even harmonics with less than this were not played.
_DISTORTION_SHARE = 0.02
# Of too many harmonics, the first are all kept, and then odd ones in this ratio.
_ALL_KEPT, _THINNED_RATIO = 96, 1.03


@dataclass(frozen=True, eq=False)
class Harmonics:
    # Whole periods.
    window: slice
    period_s: float
    relative_tolerance: float
    # Those that are measured, and the other driven ones.
    tones_hz: Floats
    surplus_hz: Floats


def _period_samples(voltage: Floats, edge: int) -> float | None:
    """The shortest lag at which the voltage's changes repeat, up to half the record."""
    from scipy.fft import next_fast_len

    if len(voltage) < 8 * edge:
        return None
    change = voltage[edge:] - voltage[:-edge]
    count, size = len(change), next_fast_len(2 * len(change), real=True)
    products = np.fft.irfft((abs(np.fft.rfft(change, size, axis=0)) ** 2).sum(axis=1), size)[:count]
    energy = np.cumsum((change**2).sum(axis=1)) + NOISE_FLOOR_PU**2
    # Each lag compares the first (count - lag) rows with the last.
    correlation = (2 * products / (energy[::-1] + energy[-1] - np.append(0, energy[:-1])))[: int(0.9 * count)]
    lags = np.arange(len(correlation))
    candidates = (lags > np.argmax(correlation < 0)) & (lags <= 0.53 * len(voltage))
    if correlation.min() >= 0 or correlation[candidates].max(initial=0) < _LEAST_CORRELATION:
        return None

    def top_near(lag: float, reach: int) -> float:
        first = max(1, round(lag) - reach)
        top = first + int(correlation[first : min(round(lag) + reach + 1, len(correlation) - 1)].argmax())
        below, middle, above = correlation[top - 1 : top + 2]
        return float(top + np.clip((above - below) / (2 * (2 * middle - below - above) + 1e-30), -1, 1))

    as_good = candidates & (correlation > _AS_GOOD * correlation[candidates].max())
    first = int(np.argmax(as_good))
    if first < 2 * _FEWEST_LINES:
        return None  # too few samples for that many harmonics
    period = top_near(first, min(edge, first // 4))
    # The same error in a longer lag is less in each period.
    multiple = 2
    while multiple * period < 0.7 * count and correlation[round(multiple * period)] > _LEAST_CORRELATION:
        period, multiple = top_near(multiple * period, 2) / multiple, 2 * multiple
    return period


def _repeating(voltage: Floats, period: float) -> slice:
    """The longest run of whole periods in which the voltage moves, and moves alike."""
    lag = round(period)
    size = min(lag, len(voltage) - lag)
    unlike = chunk_power(voltage[lag:] - voltage[:-lag], size)
    power = chunk_power(voltage[lag:], size)
    ratio = unlike / (power + NOISE_FLOOR_PU**2)
    breaks = np.r_[-1, np.flatnonzero(ratio > 2 * np.quantile(ratio, 0.1) + 0.002), len(ratio)]
    longest = np.diff(breaks).argmax()
    start, stop = int(breaks[longest]) + 1, int(breaks[longest + 1]) - 1 + size + lag
    # The filter has cost the record a little of its last period.
    periods = int((stop - start) / period + 0.05)
    return slice(max(start, stop - round(periods * period)), stop)


def _thinned(orders: np.ndarray) -> np.ndarray:
    """Which harmonics to keep. It depends on their numbers alone, so that every experiment keeps the same."""
    if len(orders) <= MOST_LINES:
        return np.ones(len(orders), bool)
    kept = 2 * np.round(_ALL_KEPT / 2 * _THINNED_RATIO ** np.arange(MOST_LINES - _ALL_KEPT)) + 1
    return (orders <= _ALL_KEPT) | np.isin(orders, kept)


def find_harmonics(baseband: Baseband, expected_hz: Floats) -> Harmonics | None:
    """None unless the voltage repeats, with many lines."""
    voltage = fit_lines(aligned(baseband, NO_TONES), NO_TONES).residual[:, :2]
    period = _period_samples(voltage, max(1, round(_EDGE_S * baseband.rate_hz)))
    if period is None:
        return None
    window = _repeating(voltage, period)
    voltage, duration_s = voltage[window], baseband[window].duration_s
    tolerance = _TIMING_SAMPLES / len(voltage)
    period_s = 1 / roundest(baseband.rate_hz / period, tolerance * baseband.rate_hz / period)
    orders = np.arange(1, int(period / 2))
    if len(orders) < _FEWEST_LINES or duration_s < 1.5 * period_s:
        return None
    lines_hz = orders * baseband.rate_hz / period
    rates = baseband.rates(lines_hz)
    phasors = project(rates, voltage) / len(voltage)
    noise = np.linalg.norm(
        np.fft.rfft(voltage - synthesise(rates, 2 * phasors, len(voltage)), axis=0), axis=1
    )
    # With two periods, half of the bins are the harmonics' own.
    noise_pu = np.quantile(noise[: int(baseband.bandwidth_hz * duration_s)], 0.75) / len(voltage)

    sizes_pu = np.linalg.norm(phasors, axis=1)
    if baseband.trend_order:
        # The grid's wander is noise too, for the part of a harmonic that is on the angle.
        on_angle = abs(phasors[:, 1]) / (sizes_pu + NOISE_FLOOR_PU)
        noise_pu = np.hypot(noise_pu, on_angle * np.sqrt(baseband.wander.variance(lines_hz) / len(voltage)))
    to_mains_hz = abs(lines_hz - baseband.frame_hz * np.round(lines_hz / baseband.frame_hz))
    envelope_pu = np.maximum(
        np.maximum.accumulate(sizes_pu * orders) / orders, np.maximum.accumulate(sizes_pu[::-1])[::-1]
    )
    driven = (sizes_pu > _DRIVEN_SHARE * envelope_pu) & (to_mains_hz * duration_s > 0.7)
    is_even = orders % 2 == 0
    if (sizes_pu[is_even] ** 2).sum() < _DISTORTION_SHARE * (sizes_pu**2).sum():
        driven &= ~is_even  # A square wave has none, so they are distortion.
    clear = driven & (sizes_pu > _MEASURABLE * noise_pu) & (lines_hz < baseband.bandwidth_hz)
    seen = driven & (sizes_pu > _SEEN * noise_pu)
    if np.count_nonzero(seen) < _FEWEST_LINES or np.count_nonzero(clear) < _FEWEST_TONES:
        return None
    is_tone = clear.copy()
    is_tone[clear] = _thinned(orders[clear])
    is_tone |= driven & np.isin(orders, np.round(expected_hz * period_s))
    set_hz = np.round(orders / period_s, 12)
    return Harmonics(window, period_s, tolerance, set_hz[is_tone], set_hz[driven & ~is_tone])
