"""Time stamps: tells an even clock that was rounded from a solver's variable step, and both from a gap."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.signals.recording import Samples
from harness.files.waveforms import BLOCK_ROWS

# An eighth of a 50 Hz cycle. Nothing can be interpolated across more.
LONGEST_SOLVER_STEP_S = 2.5e-3
# With this share of equal steps, a file was meant to be evenly sampled.
_REGULAR_SHARE = 0.9
# A solver repeats a stamp only at an event.
_REPEATED_SHARE = 0.45
_WINDOW_ROWS = 256

ErrorAt = Callable[[float, str], InputError]


@dataclass(frozen=True)
class Clock:
    start_s: float
    sample_rate_hz: float
    # False for a variable step. The rate is the mean one then.
    even: bool = True


def _blocks(stamps: Samples) -> Iterator[tuple[int, Floats, Floats]]:
    """The first row, times and places of blocks of about equal size, which overlap by one row."""
    edges = np.linspace(0, len(stamps) - 1, len(stamps) // BLOCK_ROWS + 2).astype(int)
    for start, stop in pairwise(edges):
        block = stamps[start : stop + 1]
        yield int(start), block[:, 0], block[:, 1]


def _last_digit_s(time_s: Floats) -> Floats:
    """The worth of each stamp's last printed digit. With significant digits it differs by decade."""
    decades = np.floor(np.log10(np.maximum(np.abs(time_s), 1e-30))).astype(int)
    digit_s = np.zeros_like(time_s)
    coarsest_s = np.inf
    for decade in range(decades.max(), max(decades.min(), decades.max() - 12) - 1, -1):
        chosen = decades == decade
        if not chosen.any():
            continue
        found_s = 0.0
        for power in range(decade, decade - 13, -1):
            # A few stamps rule most powers out.
            if all(_whole(part / 10.0**power) for part in (time_s[chosen][:16], time_s[chosen])):
                found_s = 10.0**power
                break
        # Smaller numbers are never printed more coarsely: they only happen to be round.
        digit_s[chosen] = coarsest_s = min(coarsest_s, found_s)
    return np.where(decades < decades.max() - 12, coarsest_s, digit_s)


def _whole(values: Floats) -> bool:
    return bool(np.all(np.abs(values - np.rint(values)) < 4e-3))


def _fit_line(stamps: Samples, error_at: ErrorAt) -> tuple[float, float]:
    """The start and step of the even clock that fits best."""
    count = len(stamps)
    (first_s, _), (last_s, last_place) = stamps[:1][0], stamps[count - 1 :][0]
    middle, mean_step_s = (count - 1) / 2, (last_s - first_s) / max(count - 1, 1)
    offset_s = tilt_s = 0.0
    for start, time_s, places in _blocks(stamps):
        if len(back := np.flatnonzero(np.diff(time_s) < 0)):
            row = back[0]
            raise error_at(
                places[row + 1], f"time goes back from {time_s[row]:.9g} s to {time_s[row + 1]:.9g} s"
            )
        # Least squares on what the line through the ends leaves over, which keeps the sums small.
        index = start + np.arange(1, len(time_s))
        rest_s = time_s[1:] - first_s - index * mean_step_s
        offset_s += rest_s.sum() / count
        tilt_s += rest_s @ (index - middle) * 12 / max(count * (count**2 - 1.0), 1)
    if mean_step_s <= 0:
        raise error_at(last_place, "time does not advance. Give --sample-rate to ignore the time stamps")
    return first_s + offset_s - tilt_s * middle, mean_step_s + tilt_s


def find_clock(stamps: Samples, error_at: ErrorAt) -> Clock:
    """`stamps` has rows of a time and its place in the file."""
    start_s, step_s = _fit_line(stamps, error_at)
    count = len(stamps)
    first_s, last_s = float(stamps[:1][0, 0]), float(stamps[count - 1 :][0, 0])
    # Instruments and solvers often keep time in single precision.
    slack_s = 1e-4 * step_s + min(float(np.spacing(np.float32(max(abs(first_s), abs(last_s))))), 0.2 * step_s)
    rounded_only, worst_s, coarsest_s, (slip_s, slip_place) = True, 0.0, 0.0, (0.0, 0.0)
    for start, time_s, places in _blocks(stamps):
        digit_s = _last_digit_s(time_s)
        rounded_only &= _check_steps(time_s, places, digit_s, slack_s, error_at)
        off_s = time_s - start_s - (start + np.arange(len(time_s))) * step_s
        worst_s, coarsest_s = max(worst_s, np.abs(off_s).max()), max(coarsest_s, digit_s.max())
        slip_s, slip_place = max((slip_s, slip_place), _largest_slip(off_s, places))
    # A lost sample is a slip of one step. Stamps that repeat many times blur the means by themselves.
    blur_s = coarsest_s**2 / step_s / min(4 * _WINDOW_ROWS, 2 * count)
    if abs(math.remainder(coarsest_s, 2 * step_s)) < 1e-3 * step_s < coarsest_s / 10:
        # Some stamps lie half way between two printed values, and go either way.
        blur_s += 0.6 * step_s
    if worst_s <= coarsest_s + slack_s and slip_s < 0.6 * step_s + blur_s:
        # Well beyond the standard error of the fitted step, as rounding errors are not independent.
        tolerance_s = max(worst_s * min(0.5, 40 / count**0.5), 1e-9 * step_s) / count
        return Clock(first_s, _roundest_rate(step_s, tolerance_s))
    if rounded_only:
        raise error_at(
            slip_place,
            "a gap in time near here: the time stamps shift by more than their rounding. Use --start or "
            "--stop to keep to one side of it",
        )
    opening = stamps[:_WINDOW_ROWS]
    if np.mean(np.diff(opening[:, 0]) == 0) > _REPEATED_SHARE:
        raise error_at(
            opening[0, 1],
            "the time stamps come in pairs, as in peak-detect mode. Record in sample or high-resolution mode",
        )
    return Clock(first_s, (count - 1) / (last_s - first_s), even=False)


def _largest_slip(off_s: Floats, places: Floats) -> tuple[float, float]:
    """Where the mean offset changes most, and by how much. Averaging sees through the rounding."""
    window = min(_WINDOW_ROWS, len(off_s) // 2)
    sums_s = np.r_[0, np.cumsum(off_s)]
    means_s = (sums_s[window:] - sums_s[:-window]) / window
    slips_s = np.abs(means_s[window:] - means_s[:-window])
    return float(slips_s.max()), float(places[slips_s.argmax() + window])


def _check_steps(time_s: Floats, places: Floats, digit_s: Floats, slack_s: float, error_at: ErrorAt) -> bool:
    """Raises at a gap. True when coarse rounding alone may explain how the steps differ."""
    steps_s = np.diff(time_s)
    digit_s = np.maximum(digit_s[1:], digit_s[:-1])
    median_s = np.quantile(steps_s, 0.5, method="lower")
    usual_s = steps_s[np.abs(steps_s - median_s) <= 1.01 * digit_s + 2 * slack_s].mean()
    if np.mean(np.abs(steps_s - median_s) <= 2 * slack_s) >= 0.99 and median_s > 0:
        # The step is itself a round number, and nothing was rounded.
        usual_s, digit_s = median_s, np.zeros_like(digit_s)
    regular = np.abs(steps_s - usual_s) <= 0.99 * digit_s + 2 * slack_s
    if regular.mean() >= _REGULAR_SHARE:
        long = ~regular & (steps_s > 1.5 * usual_s)
        # A run of long steps is a change of rate.
        beside = np.r_[False, long[:-1]] | np.r_[long[1:], False]
        gaps = long & (~beside | (steps_s > LONGEST_SOLVER_STEP_S))
    else:
        gaps = steps_s > LONGEST_SOLVER_STEP_S
    if gaps.any():
        row = int(gaps.argmax())
        raise error_at(
            places[row + 1],
            f"a gap in time, from {time_s[row]:.9g} s to {time_s[row + 1]:.9g} s, where the usual step is "
            f"{usual_s:.4g} s. Use --start or --stop to keep to one side of it",
        )
    return bool(regular.all() and digit_s.max() > usual_s / 4)


def _roundest_rate(step_s: float, tolerance_s: float) -> float:
    """The rate, or the step, with the fewest digits that the stamps allow."""
    for digits in range(1, 13):
        for rate_hz in (float(f"{1 / step_s:.{digits}e}"), 1 / float(f"{step_s:.{digits - 1}e}")):
            if abs(1 / rate_hz - step_s) <= tolerance_s:
                return rate_hz
    return 1 / step_s
