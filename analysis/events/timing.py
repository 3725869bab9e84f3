"""When a quantity gets somewhere, and how long it stays. A time that never came is infinite."""

import math

import numpy as np

from analysis.arrays import Floats
from analysis.events.course import Course
from analysis.reading import Reading

# A quantity that has been within its band for less than this may only be swinging through it.
LEAST_STAY_S = 0.2
# A quantity's final value is its mean over this long.
FINAL_S = 0.2


def _crossing_s(time_s: Floats, excess: Floats, after: int) -> float:
    """Where `excess` passes zero, between this value and the one before."""
    share = excess[after - 1] / (excess[after - 1] - excess[after])
    return float(time_s[after - 1] + share * (time_s[after] - time_s[after - 1]))


def _timed(course: Course, from_s: float, value_s: float, low_s: float, high_s: float) -> Reading:
    """What was never seen comes after the course's end. Half a step allows for the interpolation."""
    slack_s = course.span_s / max(1, len(course) - 1) / 2
    low_s = min(low_s, float(course.time_s[-1]))
    return Reading(value_s - from_s, max(0.0, low_s - slack_s - from_s), high_s + slack_s - from_s)


def time_to_reach(course: Course, level: float, from_s: float) -> Reading:
    """From `from_s` until the course is first at or above the level."""
    course = course.between(from_s)

    def reached_s(excess: Floats) -> float:
        first = int(np.argmax(excess >= 0))
        if excess[first] < 0:
            return math.inf
        return _crossing_s(course.time_s, excess, first) if first else from_s

    return _timed(
        course, from_s, *(reached_s(course.value - level + side * course.spread) for side in (0, 1, -1))
    )


def time_to_stay(
    course: Course, low: float, high: float, from_s: float, least_stay_s: float = LEAST_STAY_S
) -> Reading:
    """From `from_s` until the course is within the band, and stays there to its end."""
    course = course.between(from_s)

    def entered_s(excess: Floats) -> float:
        outside = np.flatnonzero(excess > 0)
        if not len(outside):
            return from_s
        return math.inf if excess[-1] > 0 else _crossing_s(course.time_s, excess, outside[-1] + 1)

    excess = np.maximum(course.value - high, low - course.value)
    value_s, low_s, high_s = (entered_s(excess + side * course.spread) for side in (0, -1, 1))
    has_stayed = course.time_s[-1] - high_s >= least_stay_s
    return _timed(course, from_s, value_s, low_s, high_s if has_stayed else math.inf)


def recovery_time(course: Course, before: Course, band: float, from_s: float) -> Reading:
    """Until the course stays within the band round its mean `before` the event."""
    return time_to_stay(course.less(before), -band, band, from_s)


def settling_time(course: Course, band: float, from_s: float) -> Reading:
    """Until the course stays within the band round its final value.

    Any course ends near its own end, so the stay has to outlast the stretch that gives that value.
    """
    final = course.between(course.time_s[-1] - FINAL_S)
    return time_to_stay(course.less(final), -band, band, from_s, FINAL_S + LEAST_STAY_S)


def time_outside(course: Course, low: float = -math.inf, high: float = math.inf) -> Reading:
    """For how long, in all, the course is outside the band."""
    excess = np.maximum(course.value - high, low - course.value)
    step_s = course.span_s / max(1, len(course) - 1)
    value, least, most = (excess + side * course.spread > 0 for side in (0, -1, 1))

    def total_s(is_outside: np.ndarray, steps_for_each_spell: int) -> float:
        return float(step_s * (is_outside.sum() + steps_for_each_spell * len(spells(is_outside))))

    return Reading(total_s(value, 0), total_s(least, -1), total_s(most, 1))


def spells(is_so: np.ndarray) -> list[slice]:
    """Each run of true values."""
    edges = np.flatnonzero(np.diff(is_so, prepend=False, append=False))
    return [slice(int(first), int(last)) for first, last in edges.reshape(-1, 2)]
