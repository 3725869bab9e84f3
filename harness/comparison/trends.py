"""Small plots of a series of runs: one for each margin, figure and check, with its uncertainty."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup

from analysis.reading import readable_unit
from harness.assessment.tracked import MARGIN, Tracked
from harness.comparison.listed import Listed
from harness.reports import svg
from harness.reports.axis_scale import AxisScale
from harness.reports.page import BLUE, GREY, PURPLE, RED, SKY

_COLUMNS = 3
# In points.
_PANEL_WIDTH, _PANEL_HEIGHT = svg.WIDTH / _COLUMNS, 122.0
_LEFT, _RIGHT, _TOP, _FOOT = 44.0, 10.0, 28.0, 22.0
_SMALL = 7.0
_GRID = "#e4e7ec"
# Beyond this many runs, a dot for each would hide the line.
_MOST_DOTS = 60

# The value of each run that has it, by the run's place in the series.
Course = dict[int, Tracked]


def _clipped(words: str, room: float, size: float, bold: bool = False) -> str:
    first, *more = svg.wrapped(words[:200], room - size, size, bold) or [""]
    return first + "\N{HORIZONTAL ELLIPSIS}" * bool(more)


class _Trend:
    """One panel."""

    def __init__(self, runs: Sequence[Listed], course: Course, place: int) -> None:
        *_, self._latest = course.values()
        self._runs = runs
        self._course = {order: each for order, each in course.items() if each.unit == self._latest.unit}
        row, column = divmod(place, _COLUMNS)
        self._left, self._top = column * _PANEL_WIDTH + _LEFT, row * _PANEL_HEIGHT + _TOP
        self._width, self._height = _PANEL_WIDTH - _LEFT - _RIGHT, _PANEL_HEIGHT - _TOP - _FOOT
        numbers = np.array([(each.value, each.low, each.high) for each in self._course.values()], float)
        self._factor, self._unit = readable_unit(self._latest.unit, abs(numbers[:, 0]).max())
        self._numbers = self._factor * numbers
        self._scale = AxisScale.around([self._numbers])

    def _x(self, order: float | np.ndarray) -> np.ndarray:
        return np.asarray(self._left + self._width * (order + 0.5) / len(self._runs))

    def _y(self, value: float | np.ndarray) -> np.ndarray:
        return self._top + self._height * (1 - self._scale.share(value))

    def _level(self, value: float) -> str:
        return f"M{self._left:.1f} {self._y(value):.1f}h{self._width:.1f}"

    def axes(self) -> Iterator[str]:
        title = ", ".join(filter(None, (self._latest.title, self._unit)))
        start = self._left - _LEFT + 4
        yield svg.text(
            _clipped(title, _PANEL_WIDTH - 4, 8, bold=True), start, self._top - 15, size=8, bold=True
        )
        for value, label in self._scale.ticks(4).items():
            yield svg.stroke(self._level(value), _GRID, 0.7)
            yield svg.text(label, self._left - 4, float(self._y(value)) + 2.5, "end", size=_SMALL)
        bottom = self._top + self._height
        yield svg.stroke(f"M{self._left:.1f} {self._top:.1f}V{bottom:.1f}h{self._width:.1f}", GREY, 0.7)
        first, last = (f"{run.started:%Y-%m-%d}" for run in (self._runs[0], self._runs[-1]))
        yield svg.text(first, self._left, bottom + 10, size=_SMALL, colour=GREY)
        yield svg.text(last, self._left + self._width, bottom + 10, "end", size=_SMALL, colour=GREY)

    def limits(self) -> Iterator[str]:
        """Those that are in view. To reach the others would flatten the trend."""
        latest = self._latest
        for limit in (0.0,) if latest.name.startswith(MARGIN) else (latest.at_least, latest.at_most):
            if limit is not None and 0 <= self._scale.share(self._factor * limit) <= 1:
                yield svg.stroke(self._level(self._factor * limit), RED, 1, "4 2")

    def firmware_changes(self) -> Iterator[str]:
        """From the latest, with a label where there is room."""
        free_until = self._left + self._width + _RIGHT
        for order, run in reversed(list(enumerate(self._runs))):
            if run.firmware_before:
                x, label = float(self._x(order - 0.5)), _clipped(run.firmware, self._width / 2, _SMALL)
                yield svg.stroke(f"M{x:.1f} {self._top - 2:.1f}v{self._height + 2:.1f}", PURPLE, 0.9, "2 2")
                half = svg.text_width(label, _SMALL) / 2
                if (middle := min(x, free_until - half)) + half > x:
                    yield svg.text(label, middle, self._top - 4, "middle", size=_SMALL, colour=PURPLE)
                    free_until = middle - half - 3

    def points(self) -> Iterator[str]:
        x, (y, low, high) = self._x(np.array(list(self._course))), self._y(self._numbers).T
        # An open end runs to the edge.
        low, high = np.nan_to_num(low, nan=self._top + self._height), np.nan_to_num(high, nan=self._top)
        bars = "".join(map("M{:.1f} {:.1f}V{:.1f}".format, x, low, high))
        yield svg.stroke(bars, SKY, min(1.4, self._width / len(self._runs)))
        yield svg.stroke(svg.outline(x, y), BLUE, 1)
        for at_x, at_y, (order, each) in zip(x, y, self._course.items(), strict=True):
            if each.key in self._runs[order].regressed:
                yield svg.fill(f"M{at_x - 3.6:.1f} {at_y - 2.6:.1f}h7.2l-3.6 6.2z", RED)
            elif len(x) <= _MOST_DOTS:
                yield svg.fill(svg.box(at_x - 1.4, at_y - 1.4, 2.8, 2.8), BLUE)


def trend_pictures(runs: Sequence[Listed], most_steps: int) -> tuple[dict[str, Markup], int]:
    """A picture for each step, and how many further steps have none. The runs are oldest first."""
    steps: dict[str, dict[str, Course]] = {each.step: {} for each in runs[-1].values}
    for order, run in enumerate(runs):
        for each in run.values:
            steps.setdefault(each.step, {}).setdefault(each.name, {})[order] = each
    pictures = {}
    for step, courses in list(steps.items())[:most_steps]:
        panels = [_Trend(runs, course, place) for place, course in enumerate(courses.values())]
        shapes = [
            shape
            for panel in panels
            for layer in (panel.axes, panel.limits, panel.firmware_changes, panel.points)
            for shape in layer()
        ]
        height = _PANEL_HEIGHT * math.ceil(len(panels) / _COLUMNS)
        pictures[step] = svg.image(shapes, height, f"Trends of {step}: {', '.join(courses)}")
    return pictures, len(steps) - len(pictures)
