"""How far noise and misfit may move what is read from a `FrequencyTrace`."""

import math

import numpy as np

from analysis.arrays import Floats
from analysis.events.course import Course
from analysis.events.frequency import POINTS_PER_CYCLE, FrequencyTrace
from analysis.reading import Reading
from analysis.signals.recording import SensorTolerances

# Windows overlap, so this many points hold the noise of one.
POINTS_PER_VALUE = 1.75 * POINTS_PER_CYCLE
# For 95 %, with a little to spare for a noise that is itself estimated.
_COVERAGE = 2.3
_APART = 2 * POINTS_PER_CYCLE
_SIGMA_PER_MEDIAN = 1.4826
_MISFIT_POINTS = 4 * POINTS_PER_CYCLE + 1
# A fit hides a part of its own error, by moving its parameters.
_HIDDEN_MISFIT = 2.0
# So few points give only a rough noise.
_FEWEST_CALM, _CALM_ROUGHNESS = 24, 1.5
# More distortion than this is the device's own oscillation, even before the event.
_MOST_USUAL_DISTORTION_PU = 0.15
# Shares by which the harmonic current that the grid drives may grow, or shrink, with the event.
_USUAL_GROWTH, _USUAL_FALL = 0.5, 0.1


def noise_of(values: Floats) -> float:
    """The standard deviation of one point, from second differences that a smooth curve hardly shows in."""
    if len(values) <= 2 * _APART:
        return float(np.std(values))
    bends = values[2 * _APART :] - 2 * values[_APART:-_APART] + values[: -2 * _APART]
    return _SIGMA_PER_MEDIAN * float(np.median(abs(bends))) / math.sqrt(6)


def mean_error(noise: float, count: int) -> float:
    """The expanded uncertainty of a mean of this many points."""
    return _COVERAGE * noise * math.sqrt(min(1.0, POINTS_PER_VALUE / count))


def half_widths(slopes: Floats, residual: Floats, gradients: Floats) -> Floats:
    """Expanded uncertainties of quantities that follow from a least-squares fit.

    `slopes` is the fit's Jacobian, and `gradients` has a row for each quantity. To first order a quantity is
    a weighted sum of the points. Noise adds up in it by squares. What stands out of the noise is the model's
    fault, and is taken with the worst sign at every point.
    """
    from scipy.ndimage import uniform_filter1d

    scales = np.linalg.norm(slopes, axis=0) + 1e-12
    weights = gradients / scales @ np.linalg.pinv(slopes / scales, rcond=1e-7)
    noise = noise_of(residual)
    misfit = np.maximum(
        abs(uniform_filter1d(residual, _MISFIT_POINTS)) - mean_error(noise, _MISFIT_POINTS), 0
    )
    from_noise = _COVERAGE * noise * math.sqrt(POINTS_PER_VALUE) * np.linalg.norm(weights, axis=1)
    widths: Floats = np.hypot(from_noise, _HIDDEN_MISFIT * abs(weights) @ misfit)
    return widths


def course_of(trace: FrequencyTrace, values: Floats, calm: slice, gain_share: float = 0.0) -> Course:
    """For the shared readers. `calm` are points from before the event, and `gain_share` is expanded."""
    noise = noise_of(values)
    if len(before := values[calm]) >= _FEWEST_CALM:
        # A swing that fills the recording would pass for noise.
        noise = min(noise, _CALM_ROUGHNESS * noise_of(before))
    errors = gain_share / 2 * values[None]
    return Course(trace.time_s, values, np.full(len(values), noise), errors, POINTS_PER_VALUE * trace.step_s)


def added_distortion(trace: FrequencyTrace, calm: slice, later: slice) -> Reading:
    """The mean square of the current's distortion, less what the grid's harmonics drew before."""
    before, after = trace.distortion_squared[calm], trace.distortion_squared[later]
    usual = min(float(before.mean()), _MOST_USUAL_DISTORTION_PU**2)
    errors = [mean_error(float(each.std()), len(each)) for each in (before, after)]
    added, error = float(after.mean()) - usual, math.hypot(*errors)
    return Reading(added, added - error - _USUAL_GROWTH * usual, added + error + _USUAL_FALL * usual)


def power_gain_share(stated: SensorTolerances) -> float:
    """Stated errors are independent. Assumed ones may all go one way."""
    assumed = stated.assumed
    percent = math.hypot(stated.voltage_gain_percent, stated.current_gain_percent)
    return (percent + assumed.voltage_gain_percent + assumed.current_gain_percent) / 100
