"""Which parts of a ramp test may have had the device at a limit of its power or current."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.events.frequency import FrequencyTrace
from analysis.events.ramps import Ramp

Mask = NDArray[np.bool_]

_RATED_PU = 0.97
_PLATEAU_S = 0.25
# A ramp that ends within this share of the power's range from the plateau has run into it.
_FLAT_SHARE = 0.03
# A limiter starts to act before the plateau.
_SHORT_OF_PLATEAU = 0.8


def short_of_limits(trace: FrequencyTrace, ramps: Sequence[Ramp]) -> Iterator[Mask]:
    """What is left if the limit is the rated current; then if it is a plateau that a ramp runs into."""
    from scipy.ndimage import minimum_filter1d

    power_pu = trace.power_pu.real
    is_over = trace.current_pu > _RATED_PU
    if not (
        used := _before_limit(trace, ramps, {1: is_over & (power_pu > 0), -1: is_over & (power_pu < 0)})
    ).all():
        yield used
    before_pu, is_past = power_pu[ramps[0].lead_in(trace)].mean(), {}
    for sign in (1, -1):
        change_pu = sign * (power_pu - before_pu)
        plateau_pu = minimum_filter1d(change_pu, round(_PLATEAU_S / trace.step_s)).max()
        ends_pu = np.interp([each.end_s for each in ramps if each.sign == sign], trace.time_s, change_pu)
        if (abs(ends_pu - plateau_pu) < _FLAT_SHARE * np.ptp(power_pu)).any():
            is_past[sign] = change_pu >= _SHORT_OF_PLATEAU * plateau_pu
    for signs in ((1,), (-1,), (1, -1)):
        if set(signs) <= set(is_past):
            yield _before_limit(trace, ramps, {sign: is_past[sign] for sign in signs})


def _before_limit(trace: FrequencyTrace, ramps: Sequence[Ramp], is_past: dict[int, Mask]) -> Mask:
    """A limiter winds up, so all is left out until a hold ends within the limit."""
    used, stuck_at = np.ones(len(trace.time_s), bool), None
    for ramp in ramps:
        leg = slice(*np.searchsorted(trace.time_s, [ramp.start_s.value, ramp.held_until_s]))
        if stuck_at is not None:
            used[leg] = False
        elif (stuck_at := is_past.get(ramp.sign)) is not None:
            used[leg] = ~np.maximum.accumulate(stuck_at[leg])
        if stuck_at is not None and not stuck_at[end := ramp.end_of_hold(trace)].any():
            used[end], stuck_at = True, None
    return used
