"""The damping ratio of what rings in a quantity, from how its swings shrink.

A swing runs from one turning point to the next, so neither a drift nor the final value has to be known.
Each swing of a mode is exp(-pi zeta / sqrt(1 - zeta^2)) times the one before.
"""

import math

import numpy as np

from analysis.arrays import Floats
from analysis.events.course import Course
from analysis.events.ringing_modes import ringing_modes
from analysis.reading import Reading

# Smaller swings are no oscillation. From peak to trough, in the course's unit.
LEAST_SWING = 0.02
# Turning points are followed down to this share of that, if the noise allows.
_FOLLOWED_SHARE = 0.1
# The ringing is over if no turn has come for this many times the last swings' duration.
_QUIET_SWINGS = 1.6
_OTHER_MODE = 2.5
# Of a longer ringing, only the later half counts: the quicker modes have left it.
_FEW_SWINGS = 4
_NO_OSCILLATION = Reading(1.0, 1.0, 1.0)


def damping_ratio(course: Course, least_swing: float = LEAST_SWING) -> Reading:
    """1 if nothing rings, 0 if it lasts and negative if it grows. Give the course from after the event."""
    noise = 2 * float(np.median(course.noise_spread))
    # The sensors' errors change little from one swing to the next, but they do move the threshold.
    unsure = noise + 2 * float(np.max(course.less(course).spread - course.less(course).noise_spread))
    followed = _FOLLOWED_SHARE * least_swing
    if noise > least_swing:
        return Reading(_from_swings(course, 2 * noise, noise, noise).value, -1.0, 1.0)
    readings = [
        _from_swings(course, max(least, followed, noise), max(turn, noise), noise)
        for least in (least_swing, least_swing - unsure, least_swing + unsure)
        for turn in (followed, followed - noise, followed + noise)
    ]
    # A drift or a larger mode can keep a ringing from turning. That may rule out a pass, but makes no fail.
    modes = ringing_modes(course, max(followed, noise))
    hidden = [each.damping_ratio for each in modes if each.swing >= least_swing]
    low = min([*(each.low for each in readings), *hidden])
    return Reading(readings[0].value, low, max(each.high for each in readings))


def _turning_points(values: Floats, least_turn: float) -> list[int]:
    """Those after which the values go back by `least_turn`, and last the furthest point since then."""
    bends = np.flatnonzero(np.diff(np.sign(np.diff(values)))) + 1
    points, furthest, direction = [], 0, 0.0
    for index in (*bends.tolist(), len(values) - 1):
        move = values[index] - values[furthest]
        if move * direction > 0:
            furthest = index
        elif abs(move) > least_turn:
            if direction:
                points.append(furthest)
            furthest, direction = index, math.copysign(1, move)
    return [*points, furthest]


def _from_swings(course: Course, least_swing: float, least_turn: float, noise: float) -> Reading:
    points = _turning_points(course.value, least_turn)
    swings, times_s = abs(np.diff(course.value[points])), course.time_s[points]
    # The last swing has no turn at its end.
    durations_s = np.diff(times_s[:-1])
    if not len(durations_s):
        return _NO_OSCILLATION
    # A swing that is much slower than all before it belongs to another mode. Those have then died away.
    slower = np.flatnonzero(durations_s[1:] > _OTHER_MODE * np.maximum.accumulate(durations_s)[:-1]) + 1
    *quicker, slowest = np.split(swings, slower)
    readings = [
        _of_mode(each, True, least_swing, least_turn, noise) for each in quicker if each.max() >= least_swing
    ]
    if slowest[:-1].max() >= least_swing:
        quiet_swings = (course.time_s[-1] - times_s[-2]) / durations_s[-2:].max()
        # A last swing that has had its whole time, and is too small to follow, has ended it too.
        has_faded = quiet_swings > 1 and slowest[-1] < _FOLLOWED_SHARE * least_swing
        is_over = quiet_swings > _QUIET_SWINGS or has_faded
        readings.append(_of_mode(slowest, is_over, least_swing, least_turn, noise))
    return Reading.least([_NO_OSCILLATION, *readings])


def _of_mode(swings: Floats, is_over: bool, least_swing: float, least_turn: float, noise: float) -> Reading:
    if is_over:
        swings = np.append(swings, least_turn)  # The next one, which was too small to be seen.
    elif len(swings) > 2:
        swings = swings[:-1]
    else:
        # The course ends in its second swing, which may yet grow.
        return Reading(_ratio(swings[0], swings[1], 1), -1.0, _ratio(swings[0] + noise, swings[1] - noise, 1))
    last = min(int(np.flatnonzero(swings >= least_swing)[-1]) + 1, len(swings) - 1)
    first = int(swings[:last].argmax()) if swings[last] < least_swing else 0
    count = last - first
    if count > _FEW_SWINGS:
        count = count // 4 * 2  # Whole periods, in which a drift cancels.
    earlier, later = swings[last - count], swings[last]
    is_a_bound = is_over and last == len(swings) - 1
    high = 1.0 if is_a_bound else _ratio(earlier + noise, later - noise, count)
    return Reading(_ratio(earlier, later, count), _ratio(earlier - noise, later + noise, count), high)


def _ratio(earlier: float, later: float, swings: int) -> float:
    if min(earlier, later) <= 0:
        return 1.0 if later <= 0 else -1.0
    decrement = math.log(earlier / later) / swings
    return decrement / math.hypot(math.pi, decrement)
