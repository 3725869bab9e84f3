"""Oscillations that are too quick for a mean over a cycle, which hides them wholly at multiples of f0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale

STRETCH_S = 0.1
# With more rms than this left, a device oscillates, whatever a code asks.
LASTING_PU = 0.02
# Above this is switching ripple.
_HIGHEST_HZ = 2000.0
# Unbalance and a rectifier's harmonics, as turns of the space vector. A weaker grid may well raise them.
_USUAL_ORDERS = (-1, *(1 + 6 * k * side for k in range(1, 7) for side in (-1, 1)))
# More than the first before the event may be the device's own oscillation, and more than the second is.
# Less is taken for noise or aliased ripple.
_SUSPECT_PU, _MOST_USUAL_PU = 0.03, 0.1
# The least and the most of the mean square before the event that is still there afterwards.
_KEPT_SHARES = 0.5, 1.5
# For the sensors' gain, and for the fit.
_GAIN_SHARE, _FIT_PU = 0.03, 2e-4


def vectors_between(recording: Recording, rating: Rating, first_s: float, end_s: float) -> Complexes:
    """The voltage's and the current's space vector per unit, as two columns."""
    rate_hz = recording.sample_rate_hz
    rows = recording.samples[max(0, round(first_s * rate_hz)) : round(end_s * rate_hz)]
    samples_pu = np.asarray(rows, dtype=float) * per_unit_scale(rating)
    return np.column_stack([space_vector(phases) for phases in np.hsplit(samples_pu, 2)])


def beside_lines(vectors: Complexes, orders: Sequence[int]) -> tuple[Complexes, Complexes]:
    """Each column's offset, and what is left of it besides that, the fundamental and these harmonics."""
    rows = np.arange(len(vectors))
    turn_rad = np.polyfit(rows, np.unwrap(np.angle(vectors[:, 0])), 1)[0]
    lines = np.exp(1j * turn_rad * np.outer(rows, [0, 1, *(k for k in orders if abs(k * turn_rad) < np.pi)]))
    # The ramp takes up a drift, and what is left of the frequency's error.
    shapes = np.column_stack([lines, lines[:, 1] * np.linspace(-1, 1, len(rows))])
    weights = np.linalg.lstsq(shapes, vectors)[0]
    return weights[0], vectors - shapes @ weights


@dataclass(frozen=True, eq=False)
class Remainder:
    """What a short stretch holds besides a grid's usual lines. Each array has the voltage and the current."""

    offsets_pu: Complexes
    mean_squares: Floats

    @classmethod
    def until(cls, recording: Recording, rating: Rating, end_s: float, earliest_s: float = 0.0) -> Self:
        rate_hz = recording.sample_rate_hz
        vectors = vectors_between(recording, rating, max(end_s - STRETCH_S, earliest_s), end_s)
        offsets_pu, rest = beside_lines(vectors, _USUAL_ORDERS)
        in_band = abs(np.fft.fftfreq(len(rest), 1 / rate_hz)) <= _HIGHEST_HZ
        return cls(offsets_pu, (abs(np.fft.fft(rest, axis=0, norm="forward")[in_band]) ** 2).sum(axis=0))

    def oscillation_pu(self, calm: "Remainder") -> Reading:
        """The rms of what has come since `calm`, in the voltage or the current, whichever has more."""
        # An offset that has changed is no sensor's. In the power it is an oscillation at f0.
        squares = self.mean_squares + abs(self.offsets_pu - calm.offsets_pu) ** 2
        least, most = (share * calm.mean_squares for share in _KEPT_SHARES)
        usual = *np.minimum([calm.mean_squares, most], _MOST_USUAL_PU**2), np.minimum(least, _SUSPECT_PU**2)
        reading = Reading(*(math.sqrt(max(0.0, (squares - each).max())) for each in usual))
        return reading.widened(_GAIN_SHARE, _FIT_PU)
