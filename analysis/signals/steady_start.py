"""The steady stretch at the start of a recording: after a simulation's start-up, and before any event."""

import numpy as np

from analysis.arrays import Complexes
from analysis.rating import Rating
from analysis.signals.recording import Recording

_FEWEST_CYCLES = 2
# Few enough that a frequency ramp which starts among them has not gone far.
_MOST_CYCLES = 10
_SEARCHED_CYCLES = 500
_LIVE_VOLTAGE_PU = 0.9
_MOST_CHANGE_PU = 0.03
# A grid that is off its rated frequency turns the phasors. A greater turn in one cycle is a jump.
_MOST_TURN_RAD = np.radians(25)


def steady_start(recording: Recording, rating: Rating) -> range:
    """The rows of the first cycles whose voltages are alike. The very first cycles, if there are none."""
    cycle = max(1, round(recording.sample_rate_hz / rating.f0_hz))
    kernel = 2 / cycle * np.exp(-2j * np.pi * np.arange(cycle) / cycle) / rating.peak_voltage_v
    start, stop, latest = 0, 0, np.zeros(3, complex)
    for row in range(0, min(len(recording.samples) - cycle + 1, _SEARCHED_CYCLES * cycle), cycle):
        phasors = np.asarray(kernel @ recording.samples[row : row + cycle][:, :3], complex)
        if not _continues(latest, phasors) or stop - start == _MOST_CYCLES * cycle:
            if stop - start >= _FEWEST_CYCLES * cycle:
                break
            start = row
        stop, latest = row + cycle, phasors
    if stop - start < _FEWEST_CYCLES * cycle:
        return range(min(_FEWEST_CYCLES * cycle, len(recording.samples)))
    return range(start, stop)


def _continues(earlier: Complexes, later: Complexes) -> bool:
    turn_rad = np.clip(np.angle(np.vdot(earlier, later)), -_MOST_TURN_RAD, _MOST_TURN_RAD)
    change_pu = abs(later - earlier * np.exp(1j * turn_rad)).max()
    return bool(abs(earlier).max() > _LIVE_VOLTAGE_PU and change_pu < _MOST_CHANGE_PU)
