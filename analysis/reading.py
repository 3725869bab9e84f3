"""A measured value with the interval in which the truth lies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self


def readable_unit(unit: str, *values: float | None) -> tuple[float, str]:
    """The factor and the unit with which these values are shown together. Times under a second are in ms."""
    sizes = [abs(value) for value in values if value is not None and math.isfinite(value)]
    return (1000.0, "ms") if unit == "s" and max(sizes, default=1) < 1 else (1.0, unit)


@dataclass(frozen=True)
class Reading:
    """A time is infinite when the event did not come before the record ended."""

    value: float
    low: float
    high: float
    # The part of the uncertainty that differs from run to run on one bench, where that is known.
    repeatability: float | None = None

    @classmethod
    def around(cls, value: float, uncertainty: float) -> Self:
        return cls(float(value), float(value - uncertainty), float(value + uncertainty))

    @classmethod
    def largest(cls, readings: Sequence["Reading"]) -> Self:
        return cls(*(max(getattr(each, key) for each in readings) for key in ("value", "low", "high")))

    @classmethod
    def least(cls, readings: Sequence["Reading"]) -> Self:
        return cls(*(min(getattr(each, key) for each in readings) for key in ("value", "low", "high")))

    @property
    def uncertainty(self) -> float:
        return max(self.value - self.low, self.high - self.value) if self.low < self.high else 0.0

    def widened(self, share: float = 0.0, amount: float = 0.0) -> Self:
        """By a share of each bound, and by an amount. No bound changes its sign for that."""
        low, high = self.low * max(0, 1 - share) - amount, self.high * (1 + share) + amount
        return replace(self, low=min(self.low, max(0.0, low)), high=max(self.high, high))

    def including(self, value: float) -> Self:
        return replace(self, low=min(self.low, value), high=max(self.high, value))
