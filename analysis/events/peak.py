"""The highest current of any phase."""

import math

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import Recording, SensorTolerances

_READ_ROWS = 200_000
# A parabola through this long takes 0.007 % off a peak of 60 Hz.
_SMOOTHING_S = 0.002
_FINER = 8


def peak_current(
    recording: Recording, rating: Rating, tolerances: SensorTolerances, start_s: float, cycle_s: float
) -> Reading:
    """After `start_s`. Only the interval has the noise and the ripple that were seen before that."""
    from scipy.interpolate import CubicSpline
    from scipy.signal import savgol_filter

    rate_hz, count = recording.sample_rate_hz, len(recording.samples)
    start, cycle = int(start_s * rate_hz), round(cycle_s * rate_hz)

    def currents(first: int, last: int) -> Floats:
        return np.asarray(recording.samples[max(0, first) : last][:, 3:] / rating.peak_current_a, dtype=float)

    def smoothed(rows: Floats) -> Floats:
        return np.asarray(savgol_filter(rows, max(3, round(_SMOOTHING_S * rate_hz) | 1), 2, axis=0))

    before = currents(start - 2 * cycle, start)
    roughness_pu = float(abs(before - smoothed(before)).max())
    offsets_pu = np.average(before, axis=0, weights=np.hanning(len(before)))
    sampled_pu, at = 0.0, start
    for first in range(start, count, _READ_ROWS):
        sizes_pu = abs(currents(first, first + _READ_ROWS) - offsets_pu).max(axis=1)
        sampled_pu, at = max((sampled_pu, at), (float(sizes_pu.max()), first + int(sizes_pu.argmax())))
    near = smoothed(currents(at - cycle, at + cycle) - offsets_pu)
    rows = np.arange(len(near))
    # The parabolas and the spline overshoot at both ends.
    inner = np.linspace(cycle / 4, rows[-1] - cycle / 4, _FINER * len(rows))
    between_pu = abs(CubicSpline(rows, near)(inner)).max()
    # Smoothing would take the top off a real spike.
    value_pu = max(float(between_pu), sampled_pu - roughness_pu)
    gain = tolerances.or_ordinary.current_gain_percent / 100
    high_pu = (max(value_pu, sampled_pu) + roughness_pu + float(abs(offsets_pu).max())) * (1 + gain)
    ranges_a = recording.full_scale[3:] if recording.full_scale else (math.inf,)
    is_clipped = high_pu * rating.peak_current_a >= min(ranges_a)
    return Reading(
        value_pu, max(0.0, value_pu - roughness_pu) * (1 - gain), math.inf if is_clipped else high_pu
    )
