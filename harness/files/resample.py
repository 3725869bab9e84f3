"""Puts samples taken at uneven times on an even clock."""

from collections.abc import Callable

import numpy as np

from analysis.arrays import Floats
from analysis.signals.recording import Samples
from harness.files.disk_rows import DiskRows
from harness.files.waveforms import BLOCK_ROWS

# At steps of 1 ms a cubic's error on the carrier is no longer small beside the tones.
_DEGREE = 5
# A spline forgets its ends within this many knots.
_MARGIN_ROWS = 64
# In samples of the new clock.
_EVENT_STEP = 0.01


def resample(stamps: Samples, values: Samples, sample_rate_hz: float, skew_s: Floats) -> DiskRows:
    """Splines through each channel, read from the first stamp on. The result has no skew."""
    count, origin_s = len(stamps), stamps[:1][0, 0]
    result = DiskRows(len(skew_s))
    for start in range(0, count, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, count)
        rows = slice(max(start - _MARGIN_ROWS, 0), stop + _MARGIN_ROWS)
        # In samples of the new clock.
        time = (stamps[rows][:, 0] - origin_s) * sample_rate_hz
        end = int(time[stop - 1 - rows.start] + 1e-6) + 1
        spline = _between_events(time, values[rows])
        for first in range(len(result), end, BLOCK_ROWS):
            wanted = np.arange(first, min(first + BLOCK_ROWS, end))
            at_skew = {skew: spline(wanted - skew * sample_rate_hz) for skew in set(skew_s)}
            result.append(np.column_stack([at_skew[skew][:, k] for k, skew in enumerate(skew_s)]))
    return result


def _between_events(time: Floats, values: Floats) -> Callable[[Floats], Floats]:
    """A solver all but repeats a stamp where a signal jumps. One spline across that would ring."""
    from scipy.interpolate import make_interp_spline

    firsts, lasts = np.flatnonzero(np.diff(np.diff(time) < _EVENT_STEP, prepend=0, append=0)).reshape(-1, 2).T
    apart = (firsts - np.r_[0, lasts][:-1] >= _MARGIN_ROWS) & (time[lasts] < time[-1] - _DEGREE)
    firsts, lasts = firsts[apart], lasts[apart]
    splines = []
    for start, stop in zip([0, *lasts], [*firsts + 1, len(time)], strict=True):
        knots = start + np.array(_well_spaced(time[start:stop]))
        splines.append(make_interp_spline(time[knots], values[knots], k=min(_DEGREE, len(knots) - 1)))

    def at(wanted: Floats) -> Floats:
        parts = np.split(wanted, np.searchsorted(wanted, time[firsts]))
        return np.concatenate([spline(part) for spline, part in zip(splines, parts, strict=True)])

    return at


def _well_spaced(time: Floats) -> list[int]:
    """A solver crowds its steps around an event. A spline through those would ring on their rounding."""
    least_step = min(0.1, (time[-1] - time[0]) / 4)
    knots, latest = [], -np.inf
    for row, now in enumerate(time.tolist()):
        if now - latest >= least_step:
            knots.append(row)
            latest = now
    return knots
