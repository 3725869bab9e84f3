"""Finds the ramps of a source's frequency, as the straight lines that fit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.events.frequency import POINTS_PER_CYCLE, WINDOW_CYCLES, FrequencyTrace
from analysis.events.scatter import POINTS_PER_VALUE, half_widths, noise_of
from analysis.reading import Reading

LEAST_CHANGE_HZ = 0.08
LEAST_ROCOF_HZ_PER_S = 0.04
LEAD_IN_S = 0.5
# A hold's result is read in this last part of it.
END_SHARE = 0.2
# Shares of the frequency's range that make a corner: with the device's swing in it, and once that is out.
_ROUGH, _FINE = 0.15, 0.05
# Beside the steepest line, a flatter one is a hold that wanders.
_FLATTEST_SHARE = 0.1
# Two lines whose slopes differ by less than this share are one ramp.
_ALIKE_SHARE = 0.25
_SHORT_LEAD_IN_S = 0.15
_FEWEST_CYCLES = 4
_MOST_CORNERS = 40
_SMOOTHING_POINTS = 4 * POINTS_PER_CYCLE + 1
_WEAK_GRID_PU, _LARGEST_REACTANCE_PU = 0.3, 1.5
# A phase jump is a spike of the frequency, which lines miss by more than this share of their range.
_WORST_MISFIT = 0.5
# What the corners' shape and the recorder's clock leave uncertain.
_RATE_SHARE, _START_S = 0.002, 0.0005


class NoRamp(InputError):
    pass


@dataclass(frozen=True)
class Ramp:
    start_s: Reading
    end_s: float
    # The next ramp's start, or the recording's end.
    held_until_s: float
    from_hz: float
    to_hz: float
    rocof_hz_per_s: Reading

    @property
    def hold_s(self) -> float:
        return self.held_until_s - self.end_s

    def lead_in(self, trace: FrequencyTrace) -> slice:
        """What comes earlier may be a simulation's start-up, or the last ramp's response."""
        return trace.during(self.start_s.value - LEAD_IN_S, self.start_s.value)

    def end_of_hold(self, trace: FrequencyTrace) -> slice:
        return trace.during(self.held_until_s - END_SHARE * self.hold_s, self.held_until_s)

    @property
    def sign(self) -> int:
        """Of the power that opposes it."""
        return -1 if self.to_hz > self.from_hz else 1


@dataclass(frozen=True, eq=False)
class RampCourse:
    ramps: tuple[Ramp, ...]
    # The source's frequency, at each time of the trace.
    source_hz: Floats
    # Between the sensors and the source: given, or fitted.
    reactance_pu: float
    # The data rule out a smaller one. Zero if it was given.
    least_reactance_pu: float


def ramps_as_played(
    trace: FrequencyTrace, corners_s: Sequence[float], impedance_pu: complex | None
) -> RampCourse:
    """Fits ramps that were to start and end at these times, in turn. They may turn out flat."""
    known_pu = impedance_pu or 0j
    source_hz = trace.frequency_hz - trace.shift_hz(known_pu)
    lines = _Lines(trace, source_hz, np.array(corners_s), 0.0 if impedance_pu is None else None)
    source_hz -= lines.reactance_pu * trace.shift_hz_per_pu
    ramps = lines.ramps(range(1, len(corners_s), 2))
    return RampCourse(ramps, source_hz, known_pu.imag + lines.reactance_pu, lines.least_reactance_pu)


def find_ramps(trace: FrequencyTrace) -> RampCourse:
    """Raises NoRamp. The reactance to the source is fitted too, since power turns the voltage."""
    lines = _best_lines(trace)
    changes_hz, rates = abs(np.diff(lines.levels_hz)), abs(lines.rates_hz_per_s)
    is_large = changes_hz > max(LEAST_CHANGE_HZ, 2 * _FINE * np.ptp(lines.levels_hz))
    least_rate = max(LEAST_ROCOF_HZ_PER_S, _FLATTEST_SHARE * rates[is_large].max(initial=0))
    found = np.flatnonzero(is_large & (rates > least_rate)).tolist()
    if not found:
        raise NoRamp(
            f"the frequency makes no ramp of {LEAST_CHANGE_HZ:g} Hz at {LEAST_ROCOF_HZ_PER_S:g} Hz/s or more"
        )
    if abs(lines.residual).max() > _WORST_MISFIT * np.ptp(lines.levels_hz) + 5 * noise_of(lines.residual):
        raise NoRamp("the frequency does not follow straight lines, as after a phase jump")
    ramps = lines.ramps(found)
    if ramps[0].end_s - ramps[0].start_s.value < _FEWEST_CYCLES / trace.f0_hz:
        raise NoRamp(f"the frequency moves within less than {_FEWEST_CYCLES} cycles, as in a jump")
    source_hz = trace.frequency_hz - lines.reactance_pu * trace.shift_hz_per_pu
    return RampCourse(ramps, source_hz, lines.reactance_pu, lines.least_reactance_pu)


def _best_lines(trace: FrequencyTrace) -> "_Lines":
    """A reactance delays the ramp at the terminals, so a fit from none may just move the corners."""
    stiff = _lines_from(trace, 0.0)
    try:
        weak = _lines_from(trace, _WEAK_GRID_PU)
    except NoRamp:
        return stiff
    return min(stiff, weak, key=lambda lines: lines.cost)


def _lines_from(trace: FrequencyTrace, start_pu: float) -> "_Lines":
    def through(corners_s: Floats) -> _Lines:
        return _Lines(trace, trace.frequency_hz, corners_s, start_pu)

    reactance_pu = start_pu
    for share in (_ROUGH, _FINE):
        lines = through(_corners_s(trace, trace.frequency_hz - reactance_pu * trace.shift_hz_per_pu, share))
        reactance_pu = lines.reactance_pu
    if abs(lines.levels_hz[1] - lines.levels_hz[0]) > LEAST_CHANGE_HZ:
        # A slow ramp hides a short lead-in among the errors that the search for corners allows.
        lines = through(np.array([min(_SHORT_LEAD_IN_S, lines.edges_s[1] / 2), *lines.edges_s[1:-1]]))
    while (is_alike := abs(np.diff(rates := lines.rates_hz_per_s)) < _ALIKE_SHARE * abs(rates[1:])).any():
        lines = through(lines.edges_s[1:-1][~is_alike])
    # Smoothing rounds a sharp corner, which then passes for several.
    while (is_close := np.diff(corners_s := lines.edges_s[1:-1]) < _FEWEST_CYCLES / trace.f0_hz).any():
        first = int(is_close.argmax())
        fewer = through(np.delete(corners_s, first))
        if fewer.cost >= lines.cost:
            break
        lines = fewer
    return lines


def _corners_s(trace: FrequencyTrace, frequency_hz: Floats, share: float) -> Floats:
    """Adds the point furthest from the lines until all are near, and drops those no longer needed."""
    from scipy.ndimage import median_filter, uniform_filter1d

    time_s = trace.time_s
    smooth_hz = median_filter(frequency_hz, _SMOOTHING_POINTS, mode="mirror")
    smooth_hz = uniform_filter1d(smooth_hz, _SMOOTHING_POINTS, mode="nearest")
    # Smoothing cuts the top off a ramp that the recording ends in.
    if np.ptp(smooth_hz) < LEAST_CHANGE_HZ / 2:
        raise NoRamp(f"the frequency stays between {smooth_hz.min():.3f} and {smooth_hz.max():.3f} Hz")
    near_hz = max(share * np.ptp(smooth_hz), LEAST_CHANGE_HZ / 4, 2 * noise_of(frequency_hz))

    def distances_hz(points: list[int]) -> Floats:
        apart_hz: Floats = abs(smooth_hz - np.interp(time_s, time_s[points], smooth_hz[points]))
        return apart_hz

    points = [0, len(time_s) - 1]
    while (apart_hz := distances_hz(points)).max() > near_hz:
        if len(points) > _MOST_CORNERS:
            raise NoRamp("the frequency oscillates, with no clear ramp")
        points = sorted([*points, int(apart_hz.argmax())])
    for point in points[1:-1]:
        if distances_hz(fewer := [each for each in points if each != point]).max() <= near_hz:
            points = fewer
    return time_s[points[1:-1]]


class _Lines:
    """f = level + slope t + the sum of bend_k max(t - corner_k, 0), with corners as round as the window's."""

    def __init__(
        self, trace: FrequencyTrace, frequency_hz: Floats, corners_s: Floats, start_pu: float | None
    ) -> None:
        """The fit of the reactance starts from `start_pu`. With None, there is no reactance."""
        from scipy.optimize import least_squares

        self._trace, self._count = trace, len(corners_s)
        self._shift = trace.shift_hz_per_pu * (start_pu is not None)
        time_s, slip_hz = trace.time_s, frequency_hz - trace.f0_hz
        start_pu = start_pu or 0.0
        linear = np.linalg.lstsq(self._basis(corners_s)[0][:, :-1], slip_hz - start_pu * self._shift)[0]
        # A corner cannot pass its neighbour.
        fences_s = np.array([time_s[0] - trace.step_s, *map(np.mean, pairwise(corners_s)), time_s[-1]])
        free = np.full(len(linear), np.inf)
        lowest = [*-free, -_LARGEST_REACTANCE_PU, *fences_s[: self._count]]
        highest = [*free, _LARGEST_REACTANCE_PU, *fences_s[1 : self._count + 1]]
        start = np.clip([*linear, start_pu, *corners_s], lowest, highest)
        fit = least_squares(
            lambda values: self._basis(self._corners(values))[0] @ values[: self._count + 3] - slip_hz,
            start,
            self._slopes,
            (lowest, highest),
            x_scale="jac",
            ftol=1e-4,
            max_nfev=30,
        )
        self._values, self.residual = fit.x, fit.fun
        # The solver may leave a parameter that has no effect at any value.
        self.reactance_pu = max(0.0, float(fit.x[self._count + 2])) if self._shift.any() else 0.0
        self.edges_s = np.array([0.0, *self._corners(fit.x), time_s[-1] + 1 / trace.f0_hz])
        self.rates_hz_per_s = np.cumsum(fit.x[1 : self._count + 2])
        changes_hz = self.rates_hz_per_s * np.diff(self.edges_s)
        self.levels_hz = trace.f0_hz + np.cumsum([fit.x[0], *changes_hz])

    @property
    def cost(self) -> float:
        """Schwarz's criterion, in which a corner has to earn its two parameters."""
        count = len(self.residual) / POINTS_PER_VALUE
        return float(count * np.log(self.residual @ self.residual) + 2 * self._count * np.log(count))

    @property
    def least_reactance_pu(self) -> float:
        gradient = np.eye(len(self._values))[[self._count + 2]]
        (width_pu,) = half_widths(self._slopes(self._values), self.residual, gradient)
        return max(0.0, self.reactance_pu - float(width_pu))

    def _corners(self, values: Floats) -> Floats:
        return values[self._count + 3 :]

    def _basis(self, corners_s: Floats) -> tuple[Floats, Floats]:
        """A column for each linear parameter, and each corner's rounded step."""
        from scipy.special import ndtr

        time_s, width_s = self._trace.time_s, WINDOW_CYCLES / self._trace.f0_hz
        past = (time_s[:, None] - corners_s) / width_s
        steps = ndtr(past)
        bends = width_s * (past * steps + np.exp(-(past**2) / 2) / np.sqrt(2 * np.pi))
        return np.column_stack([np.ones(len(time_s)), time_s, bends, self._shift]), steps

    def _slopes(self, values: Floats) -> Floats:
        basis, steps = self._basis(self._corners(values))
        return np.hstack([basis, -steps * values[2 : self._count + 2]])

    def ramps(self, lines: Sequence[int]) -> tuple[Ramp, ...]:
        """Line k runs from edge k to edge k + 1."""
        gradients = np.zeros((len(lines), 2, len(self._values)))
        for (of_rate, of_start), line in zip(gradients, lines, strict=True):
            of_rate[1 : line + 2], of_start[self._count + 2 + line] = 1, 1
        widths = half_widths(self._slopes(self._values), self.residual, np.concatenate(gradients))
        edges_s, levels_hz = self.edges_s.tolist(), self.levels_hz.tolist()
        return tuple(
            Ramp(
                Reading.around(edges_s[line], start_s + _START_S),
                edges_s[line + 1],
                edges_s[following],
                levels_hz[line],
                levels_hz[line + 1],
                Reading.around(rate := self.rates_hz_per_s[line], rate_width + _RATE_SHARE * abs(rate)),
            )
            for line, following, (rate_width, start_s) in zip(
                lines, [*lines[1:], -1], widths.reshape(-1, 2), strict=True
            )
        )
