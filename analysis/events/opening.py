"""Finds the instant at which a breaker opened, from how the samples depart from the cycle before."""

import math

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale

# A departure counts once it is this large, and this many times the largest that the calm start has.
_LEAST_DEPARTURE_PU = 0.01
_CLEARANCE = 2.0
_STRETCH_S = 1.0


def find_opening(recording: Recording, rating: Rating, calm_s: float) -> Reading | None:
    """The recording is calm for `calm_s`. None if nothing changes, as when the grid carried no current."""
    rate_hz = recording.sample_rate_hz
    cycle, calm, stretch = rate_hz / rating.f0_hz, round(calm_s * rate_hz), round(_STRETCH_S * rate_hz)
    whole = math.ceil(cycle)

    def departures_pu(first: int, end: int) -> Floats:
        samples = np.asarray(recording.samples[first - whole : end], dtype=float) * per_unit_scale(rating)
        places = np.arange(len(samples))
        voltage, current = (
            each - np.interp(places - cycle, places, each)
            for each in map(space_vector, np.hsplit(samples, 2))
        )
        both: Floats = abs(voltage) + abs(current)
        return both[whole:]

    threshold_pu = max(_LEAST_DEPARTURE_PU, _CLEARANCE * departures_pu(whole, calm).max())
    for first in range(calm, len(recording.samples), stretch):
        if len(past := np.flatnonzero(departures_pu(first, first + stretch) > threshold_pu)):
            seen = first + int(past[0])
            # It began about as long before as it then takes to double, and within a cycle.
            has_doubled = departures_pu(seen, seen + whole) > 2 * threshold_pu
            rise = int(has_doubled.argmax()) + 1 if has_doubled.any() else whole
            return Reading((seen - rise) / rate_hz, (seen - 2 * rise - 1) / rate_hz, seen / rate_hz)
    return None
