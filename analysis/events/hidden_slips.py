"""Where the terminals cannot show whether a device slipped a pole.

The currents are positive-sequence phasors against the source's angle, with `lag` of them to a cycle.
"""

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.events.timing import spells

# A current is in its limit at this share of the highest that lasts. The threshold stays in this range.
_LIMIT_SHARE, _LIMIT_PU = 0.9, (0.5, 1.1)
_STUCK_CYCLES, _STUCK_TURN_RAD = 12, np.radians(100)
# A voltage source at the angle delta absorbs the share sin(delta / 2) of its current.
_LEANING_SHARE, _LEANING_CYCLES = np.sin(np.radians(120) / 2), 3
# Terminals that have risen by more explain an absorbed current.
_RAISED_SHARE = 1.02
# A smaller current has no angle to speak of, and neither has one in a dip's first cycles.
_LEAST_CURRENT_PU, _DIP_EDGE_CYCLES = 0.1, 2


def is_hidden_by_limit(currents: Complexes, voltage_pu: Floats, dispatched_pu: float, lag: int) -> bool:
    """A current that is stuck in its limit need not follow the angle behind it.

    So a slip cannot be ruled out once that current drifts round, or leans as it does past 120 degrees.
    Absorbing up to `dispatched_pu` is no sign of that.
    """
    leans = currents.imag > np.maximum(_LEANING_SHARE * abs(currents), dispatched_pu)
    leans &= voltage_pu < _RAISED_SHARE * voltage_pu[0]
    return any(
        _turn_rad(currents[spell]) > _STUCK_TURN_RAD or leans[spell].sum() > _LEANING_CYCLES * lag
        for spell in _stuck(np.abs(currents), _STUCK_CYCLES * lag)
    )


def is_hidden_by_dip(currents: Complexes, is_deep: np.ndarray, lag: int) -> bool:
    """With little voltage to hold on to, a device can drift round at any current."""
    settled = (
        currents[spell][_DIP_EDGE_CYCLES * lag :]
        for spell in spells(is_deep & (abs(currents) > _LEAST_CURRENT_PU))
    )
    return any(_turn_rad(each) > np.pi for each in settled if len(each))


def _stuck(current_pu: Floats, length: int) -> list[slice]:
    """The long spells at the highest current that the device holds, whatever its limit is."""
    from scipy.ndimage import minimum_filter1d

    held_pu = minimum_filter1d(current_pu, length, mode="constant").max()
    least_pu = np.clip(_LIMIT_SHARE * held_pu, *_LIMIT_PU)
    return [spell for spell in spells(current_pu > least_pu) if spell.stop - spell.start >= length]


def _turn_rad(currents: Complexes) -> float:
    return float(np.ptp(np.unwrap(np.angle(currents))))
