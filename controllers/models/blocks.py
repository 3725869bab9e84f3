"""Small parts that several models use."""

from collections import namedtuple
from typing import Any

from analysis.arrays import Floats


def named(defaults: dict[str, float]) -> Any:
    """As the NamedTuple that a Model takes. A dict, unlike such a class, can be built on another."""
    return namedtuple("Parameters", defaults)(**defaults)


def washed_out(x: Floats, at: int, value: complex, washout_s: float, dx: Floats) -> complex:
    """`value` through a high-pass filter, whose slow part is the states `at` and `at + 1`."""
    fast = value - complex(x[at], x[at + 1])
    dx[at], dx[at + 1] = fast.real / washout_s, fast.imag / washout_s
    return fast


def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def past_dead_band(value: float, half_width: float) -> float:
    return value - clipped(value, half_width)
