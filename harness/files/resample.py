"""Puts samples taken at uneven times on an even clock."""

import numpy as np

from analysis.arrays import Floats
from analysis.recording import Samples
from harness.files.disk_rows import DiskRows
from harness.files.waveforms import BLOCK_ROWS

# At steps of 1 ms a cubic's error on the carrier is no longer small beside the tones.
_DEGREE = 5
# A spline forgets its ends within this many knots.
_MARGIN_ROWS = 64


def resample(stamps: Samples, values: Samples, sample_rate_hz: float, skew_s: Floats) -> DiskRows:
    """Splines through each channel, read from the first stamp on. The result has no skew."""
    from scipy.interpolate import make_interp_spline

    count, origin_s = len(stamps), stamps[:1][0, 0]
    result = DiskRows(len(skew_s))
    for start in range(0, count, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, count)
        rows = slice(max(start - _MARGIN_ROWS, 0), stop + _MARGIN_ROWS)
        # In samples of the new clock.
        time = (stamps[rows][:, 0] - origin_s) * sample_rate_hz
        end = int(time[stop - 1 - rows.start] + 1e-6) + 1
        knots = _well_spaced(time)
        spline = make_interp_spline(time[knots], values[rows][knots], k=min(_DEGREE, len(knots) - 1))
        for first in range(len(result), end, BLOCK_ROWS):
            wanted = np.arange(first, min(first + BLOCK_ROWS, end))
            at_skew = {skew: spline(wanted - skew * sample_rate_hz) for skew in set(skew_s)}
            result.append(np.column_stack([at_skew[skew][:, k] for k, skew in enumerate(skew_s)]))
    return result


def _well_spaced(time: Floats) -> list[int]:
    """A solver crowds its steps around an event. A spline through those would ring on their rounding."""
    least_step = min(0.1, (time[-1] - time[0]) / 4)
    knots, latest = [], -np.inf
    for row, now in enumerate(time.tolist()):
        if now - latest >= least_step:
            knots.append(row)
            latest = now
    return knots
