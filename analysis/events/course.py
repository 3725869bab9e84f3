"""One quantity through an event, with what is not known about it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.reading import Reading

# Standard deviations that hold 95 %: of a real value, and of a phasor, whose error may point any way.
COVERAGE, PHASOR_COVERAGE = 2.0, 2.5
_MISSED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Course:
    """Each value is of the cycle that ends at its time. The times are evenly spaced."""

    time_s: Floats
    value: Floats
    # A standard deviation. Values that are a cycle apart have independent noise.
    noise: Floats
    # A row for each error of the sensors: what one standard deviation of it adds to each value.
    errors: Floats
    cycle_s: float
    coverage: float = COVERAGE

    def __len__(self) -> int:
        return len(self.time_s)

    def _rows(self, rows: slice) -> Self:
        return replace(
            self,
            time_s=self.time_s[rows],
            value=self.value[rows],
            noise=self.noise[rows],
            errors=self.errors[:, rows],
        )

    def between(self, start_s: float = -math.inf, end_s: float = math.inf) -> Self:
        """The values whose times lie there. For cycles that lie wholly after a time, add `cycle_s` to it."""
        first, last = np.searchsorted(self.time_s, start_s), np.searchsorted(self.time_s, end_s, "right")
        if first >= last:
            raise InputError(
                f"the recording holds no cycle that ends between {start_s:.4g} and {end_s:.4g} s"
            )
        return self._rows(slice(first, last))

    def until(self, time_s: float) -> Self:
        """The last cycle that has ended by then."""
        return self.between(end_s=time_s)._rows(slice(-1, None))

    @property
    def span_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    @property
    def _cycles(self) -> float:
        return 1 + self.span_s / self.cycle_s

    @property
    def _noise_of_mean(self) -> float:
        # Overlapping windows weight the samples unevenly, so the last cycle does not count in full.
        return math.sqrt(np.mean(self.noise**2) / max(1.0, self._cycles - 0.5))

    def mean(self) -> Reading:
        sigma = math.hypot(self._noise_of_mean, np.linalg.norm(self.errors.mean(axis=1)))
        reading = Reading.around(self.value.mean(), self.coverage * sigma)
        return replace(reading, repeatability=self.coverage * self._noise_of_mean)

    def less(self, other: "Course", share: float = 1.0) -> Self:
        """Less a share of the mean of another stretch. The errors that both have cancel."""
        return replace(
            self,
            value=self.value - share * other.value.mean(),
            noise=np.hypot(self.noise, share * other._noise_of_mean),
            errors=self.errors - share * other.errors.mean(axis=1, keepdims=True),
        )

    def with_noise(self, more: Floats) -> Self:
        return replace(self, noise=np.hypot(self.noise, more))

    def times(self, factor: float) -> Self:
        return replace(
            self, value=factor * self.value, noise=abs(factor) * self.noise, errors=factor * self.errors
        )

    @cached_property
    def noise_spread(self) -> Floats:
        """Noise stays within this at all times together: the chance of k sigma is under exp(-k^2 / 2)."""
        return math.sqrt(2 * math.log(2 * self._cycles / _MISSED_SHARE)) * self.noise

    @cached_property
    def spread(self) -> Floats:
        """The truth stays within this of the values, at all times together."""
        spread: Floats = np.hypot(self.noise_spread, self.coverage * np.linalg.norm(self.errors, axis=0))
        return spread

    def highest(self) -> Reading:
        return Reading(*(float(np.max(self.value + side * self.spread)) for side in (0, -1, 1)))
