"""The very sample at which the voltages change."""

import math

import numpy as np

from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import Recording

# Against switching ripple. The mean is causal, so it moves no onset forward.
_SMOOTHING_S = 0.001
# Smaller changes from one cycle to the next count as none.
_QUIET_PU = 0.002
# After an edge, the change from cycle to cycle is this many times what it was.
_SHARP_RATIO = 2.0
# A change of less than this many times may pass unseen.
_HIDDEN_RATIO = 3.0
_CYCLES_BEFORE, _CYCLES_AFTER = 1.75, 0.4
_FEWEST_ROWS = 3


def sharp_edge(
    recording: Recording, rating: Rating, cycle_s: float, seen_s: float, steady_from_s: float = 0.0
) -> Reading | None:
    """The time of an edge in the cycle before `seen_s`. None if the voltages only drift there.

    Each sample is compared with the one a cycle earlier, which cancels harmonics, unbalance and offsets.
    The edge is where the power of that difference most likely changes, whatever the device does afterwards.
    """
    from scipy.interpolate import CubicSpline
    from scipy.signal import lfilter

    rate_hz = recording.sample_rate_hz
    cycle, width = cycle_s * rate_hz, max(1, round(_SMOOTHING_S * rate_hz))
    first = math.ceil(max(seen_s - _CYCLES_BEFORE * cycle_s, steady_from_s + cycle_s) * rate_hz)
    last = min(round((seen_s + _CYCLES_AFTER * cycle_s) * rate_hz), len(recording.samples))
    if last - first < width + 3 * _FEWEST_ROWS:
        return None
    oldest = max(0, math.floor(first - cycle))
    voltages = np.asarray(recording.samples[oldest:last], dtype=float)[:, :3] / rating.peak_voltage_v
    rows = np.arange(first, last)
    change = voltages[rows - oldest] - CubicSpline(np.arange(oldest, last), voltages)(rows - cycle)
    power = (lfilter(np.ones(width) / width, 1, change, axis=0)[width - 1 :] ** 2).sum(axis=1) + _QUIET_PU**2
    counts = np.arange(_FEWEST_ROWS, len(power) - _FEWEST_ROWS)
    sums = np.cumsum(power)[counts - 1]
    before, after = sums / counts, (power.sum() - sums) / (len(power) - counts)
    # Minus twice the log-likelihood of two stretches of Gaussian noise, each with its own variance.
    misfit = counts * np.log(before) + (len(power) - counts) * np.log(after)
    best = int(np.where(after > before, misfit, np.inf).argmin())
    ratio = math.sqrt(after[best] / before[best])
    if ratio < _SHARP_RATIO:
        return None
    # A change that starts at a zero crossing takes a while to rise out of what was there before.
    hidden = min(1.0, _HIDDEN_RATIO / ratio)
    late_s = math.asin(hidden) / (2 * math.pi) * cycle_s + math.sqrt(hidden) * _SMOOTHING_S
    time_s = float(first + width - 1 + counts[best] - 0.5) / rate_hz
    return Reading(time_s, time_s - late_s - 1 / rate_hz, time_s + late_s / 2 + 1 / rate_hz)
