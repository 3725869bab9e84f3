"""Where a value lies on an axis, and which values get a tick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from analysis.arrays import Floats
from sequences.section import number

ROUND_STEPS = (1.0, 2.0, 2.5, 5.0, 10.0)
DEGREE_STEPS = (1.0, 1.8, 3.0, 4.5, 9.0, 10.0)
_MARGIN = 0.05
# A smaller range, as a share of its values, is a simulation's rounding error and is shown as a flat line.
_LEAST_RELATIVE_RANGE = 1e-5
_LEAST_RANGE = 1e-30
# Beyond this ratio, a logarithmic axis has ticks at powers of ten alone.
_MOST_RATIO_FOR_1_2_5 = 2000
_MOST_DECADES = 8
_MOST_DIGITS = 7


@dataclass(frozen=True)
class AxisScale:
    """`low` and `high` are logarithms if it is logarithmic."""

    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, values: Sequence[ArrayLike], is_log: bool = False) -> Self:
        """With a margin. What cannot be shown is left out."""
        flat = cls(0, 1, is_log).spread(np.concatenate([np.empty(0), *map(np.ravel, values)]))
        flat = flat[np.isfinite(flat)]
        low, high = (float(flat.min()), float(flat.max())) if len(flat) else (0.0, 1.0)
        size = max(abs(low), abs(high))
        if high - low < max(_LEAST_RELATIVE_RANGE * size, _LEAST_RANGE):
            margin = _MARGIN * (size if size > _LEAST_RANGE else 1)
        else:
            margin = _MARGIN * (high - low)
        return cls(low - margin, high + margin, is_log)

    def spread(self, values: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            return np.log10(np.asarray(values, float)) if self.is_log else np.asarray(values, float)

    def share(self, values: ArrayLike) -> Floats:
        """From 0 at the axis's start to 1 at its end."""
        return (self.spread(values) - self.low) / (self.high - self.low)

    def ticks(self, most_steps: float, steps: Sequence[float] = ROUND_STEPS) -> dict[float, str]:
        """Each with its label."""
        if self.is_log and len(found := self._decade_ticks()) > 1:
            return {value: number(value, "g") for value in found}
        low, high = (10**self.low, 10**self.high) if self.is_log else (self.low, self.high)
        least = (high - low) / max(most_steps, 3)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(each * decade for each in steps if each * decade >= least * (1 - 1e-9))
        values = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
        decimals = max(-math.floor(math.log10(step)) + (round(step / decade, 6) % 1 > 0), 0)
        is_long = decimals > _MOST_DIGITS - 2 or max(abs(low), abs(high)) > 10**_MOST_DIGITS
        return {value: number(value, f".{_MOST_DIGITS}g" if is_long else f".{decimals}f") for value in values}

    def _decade_ticks(self) -> list[float]:
        decades = self.high - self.low
        factors = (1, 2, 5) if decades < math.log10(_MOST_RATIO_FOR_1_2_5) else (1,)
        powers = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil(decades / _MOST_DECADES))
        values = (factor * 10.0**power for power in powers for factor in factors)
        return [value for value in values if self.low <= math.log10(value) <= self.high]
