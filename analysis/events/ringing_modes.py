"""The oscillating modes of a quantity, by the matrix pencil method. It sees those that a drift hides."""

from typing import NamedTuple

import numpy as np

from analysis.arrays import Floats
from analysis.events.course import Course

# What lasts longer than this shows in the turning points.
_FITTED_CYCLES, _POINTS_PER_CYCLE = 60, 2
_MOST_POLES, _FEWEST_POINTS = 8, 48
# Above this share of the grid's frequency are the circuit's own modes, which a cycle's mean hardly passes.
_HIGHEST_SHARE = 0.4
# Modes that are this many times larger than the whole response only cancel each other.
_LARGEST_SHARE = 1.5
# From one point to the next. A pole that grows more quickly fits only the last points.
_MOST_GROWTH = 1.1


class RingingMode(NamedTuple):
    damping_ratio: float
    # From its first peak to the next trough, at the least.
    swing: float


def ringing_modes(course: Course, tolerance: float) -> list[RingingMode]:
    """Of the fewest damped exponentials that come this close at every point. Empty if no sum does."""
    step_s = float(course.time_s[1] - course.time_s[0]) if len(course) > 1 else course.cycle_s
    stride = max(1, round(course.cycle_s / _POINTS_PER_CYCLE / step_s))
    values = course.value[::stride][: _FITTED_CYCLES * _POINTS_PER_CYCLE]
    if len(values) < _FEWEST_POINTS:
        return []
    values = values - values[-1]
    # n exponentials span n directions of a Hankel matrix, and a step in time turns those by the poles.
    hankel = np.lib.stride_tricks.sliding_window_view(values, len(values) // 3)
    directions = np.linalg.svd(hankel, full_matrices=False)[2].T
    for count in range(1, _MOST_POLES + 1):
        poles = np.linalg.eigvals(np.linalg.lstsq(directions[:-1, :count], directions[1:, :count])[0])
        if abs(poles).max() > _MOST_GROWTH:
            continue
        basis = np.vander(poles.astype(complex), len(values), increasing=True).T
        weights = np.linalg.lstsq(basis, values)[0]
        if abs(basis @ weights - values).max() <= tolerance:
            rates = np.log(poles[poles.imag > 0].astype(complex)) * course.cycle_s / (stride * step_s)
            return _oscillating(rates, 2 * abs(weights[poles.imag > 0]), float(np.ptp(values)))
    return []


def _oscillating(rates: np.ndarray, amplitudes: Floats, whole_range: float) -> list[RingingMode]:
    """The rates are per cycle of the grid."""
    kept = (rates.imag < 2 * np.pi * _HIGHEST_SHARE) & (rates.real < 0)
    kept &= amplitudes < _LARGEST_SHARE * whole_range
    rates, amplitudes = rates[kept], amplitudes[kept]
    # What is left after half a period. The first peak comes no later than that.
    left = np.exp(np.pi * rates.real / rates.imag)
    return list(map(RingingMode, -rates.real / abs(rates), amplitudes * left * (1 + left)))
