"""Small blocks of control that several models use."""

from analysis.arrays import Floats


def washed_out(x: Floats, at: int, value: complex, washout_s: float, dx: Floats) -> complex:
    """`value` through a high-pass filter, whose slow part is the states `at` and `at + 1`."""
    fast = value - complex(x[at], x[at + 1])
    dx[at], dx[at + 1] = fast.real / washout_s, fast.imag / washout_s
    return fast


def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def past_dead_band(value: float, half_width: float) -> float:
    return value - clipped(value, half_width)
