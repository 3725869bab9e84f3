"""Where a series of measurements is heading. P is the real part throughout, and Q the imaginary part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEAST_WINDOWS = 3
# The line is fitted to this share of the series, at its end.
RECENT_SHARE = 1 / 3
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Trend:
    # The end of the line. It is the middle of a swing that has gone on for long.
    level: complex
    slope_per_s: complex
    # The most that the slope may be, in size, given the noise and any swing.
    drift_per_s: complex
    # The rms of what the line does not explain.
    swing: complex


def trend(values: Sequence[complex], step_s: float) -> Trend:
    """A turning point has no slope, but it has a swing, and so it does not pass for rest."""
    recent = np.array(values[-max(LEAST_WINDOWS, round(RECENT_SHARE * len(values))) :])
    time_s = step_s * (np.arange(len(recent)) - (len(recent) - 1) / 2)
    parts = (recent - recent.mean()).view(float).reshape(-1, 2)
    slope = time_s @ parts / (time_s @ time_s)
    swing = np.sqrt(((parts - np.outer(time_s, slope)) ** 2).sum(axis=0) / (len(recent) - 2))
    drift = np.abs(slope) + STANDARD_ERRORS * swing / np.sqrt(time_s @ time_s)
    return Trend(
        complex(recent.mean() + complex(*slope) * time_s[-1]),
        complex(*slope),
        complex(*drift),
        complex(*swing),
    )
