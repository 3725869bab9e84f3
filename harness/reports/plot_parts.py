"""Draws what a panel holds: curves, limits and areas, each with its sample for the legend."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from analysis.arrays import Floats
from harness.reports import svg
from harness.reports.axis_scale import AxisScale
from harness.reports.page import COLOURS, GREEN, RED
from sequences.section import Area, Curve, Limit, Panel

SAMPLE_WIDTH = 14.0
MOST_POINTS = 2000
_COLOURS: dict[str, str] = {"black": "#000"}
_COLOURS |= zip(("blue", "orange", "green", "purple", "sky", "red", "grey"), COLOURS, strict=True)
_LINES = {"solid": (1.2, ""), "dashed": (1.2, "4.4 2"), "thin": (0.7, ""), "none": (0.0, "")}
_LIMIT_WIDTH, _LIMIT_DASHES = 1.2, ("4.4 2", "1.2 2", "", "7.7 2 1.2 2")
_AREA_OPACITY = 0.12
# Of the panel's range, so that an area with an open edge can be seen.
_OPEN_EDGE_SHARE = 0.1
# Marks tell curves apart in grey print. Each goes round its point, at a radius of about 1.
_MARKS = (
    "m-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0",
    "m-1-1h2v2h-2z",
    "m0-1.2l1.2 2.2h-2.4z",
    "m0 1.2l1.2-2.2h-2.4z",
    "m0-1.3l1.3 1.3-1.3 1.3-1.3-1.3z",
    "m-.4-1.2h.8v.8h.8v.8h-.8v.8h-.8v-.8h-.8v-.8h.8z",
)
_MARK_RADIUS, _LONE_MARK_RADIUS = 2.1, 3.0


@dataclass(frozen=True)
class PanelFrame:
    """A panel's place in the picture, and its scales."""

    left: float
    top: float
    width: float
    height: float
    x_scale: AxisScale
    y_scale: AxisScale

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def x(self, values: ArrayLike) -> Floats:
        return self.left + self.width * self.x_scale.share(values)

    def y(self, values: ArrayLike) -> Floats:
        return self.bottom - self.height * self.y_scale.share(values)


@dataclass(frozen=True)
class PartDrawing:
    name: str
    shapes: str
    # It starts at the origin, and is SAMPLE_WIDTH long.
    sample: str


def _reaches(part: Curve | Limit | Area) -> tuple[list[ArrayLike | None], list[ArrayLike | None]]:
    """The values of x, and those of y, that it needs on the panel."""
    if isinstance(part, Area):
        return [part.x], [part.low, part.high]
    if isinstance(part, Limit):
        along_x, along_y = (None if value is None else part.span for value in (part.y, part.x))
        return [part.x, along_x], [part.y, along_y]
    return [part.x], [part.y, *(_bar_ends(part) if part.error else ())]


def _bar_ends(curve: Curve) -> tuple[Floats, Floats]:
    assert curve.error
    return np.subtract(curve.y, curve.error[0]), np.add(curve.y, curve.error[1])


def x_scale_of(column: list[Panel]) -> AxisScale:
    reached = [each for panel in column for part in panel.contents for each in _reaches(part)[0]]
    return AxisScale.around([each for each in reached if each is not None], any(p.log_x for p in column))


def y_scale_of(panel: Panel) -> AxisScale:
    reached = [each for part in panel.contents for each in _reaches(part)[1]]
    scale = AxisScale.around([each for each in reached if each is not None])
    areas = [part for part in panel.contents if isinstance(part, Area)]
    spare = _OPEN_EDGE_SHARE * (scale.high - scale.low)
    return replace(
        scale,
        low=scale.low - spare * any(area.low is None for area in areas),
        high=scale.high + spare * any(area.high is None for area in areas),
    )


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of a long curve, the lowest and the highest point of each stretch, so that no peak is lost."""
    if len(x) != len(y):
        raise ValueError(f"a curve has {len(x)} values of x and {len(y)} of y")
    if len(y) <= MOST_POINTS:
        return x, y
    size = math.ceil(2 * len(y) / MOST_POINTS)
    stretches = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    starts = size * np.arange(len(stretches))
    kept = np.unique([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)])
    kept = np.minimum(kept, len(y) - 1)
    return x[kept], y[kept]


def _lines(x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike) -> str:
    """A path of separate straight lines."""
    x0, y0, x1, y1, gap = np.broadcast_arrays(*np.atleast_1d(x0, y0, x1, y1), np.nan)
    return svg.outline(np.column_stack([x0, x1, gap]).ravel(), np.column_stack([y0, y1, gap]).ravel())


def _curve(curve: Curve, frame: PanelFrame, colours: Iterator[str]) -> PartDrawing:
    colour = _COLOURS[curve.colour] if curve.colour else next(colours)
    width, dashes = _LINES[curve.line]
    mark = _MARKS[COLOURS.index(colour) % len(_MARKS) if colour in COLOURS else 0]
    radius = _MARK_RADIUS if width else _LONE_MARK_RADIUS

    def line(x: Floats, y: Floats) -> str:
        return svg.stroke(svg.outline(x, y), colour, width, dashes) if width else ""

    def marks(x: Floats, y: Floats) -> str:
        places = np.column_stack([x, y])[np.isfinite(x + y)] / radius if curve.marks else ()
        path = "".join(f"M{at_x:.2f} {at_y:.2f}{mark}" for at_x, at_y in places)
        return path and f'<g transform="scale({radius})">{svg.fill(path, colour)}</g>'

    x, y = thinned(np.asarray(curve.x, float), np.asarray(curve.y, float))
    shapes = line(frame.x(x), frame.y(y)) + marks(frame.x(x), frame.y(y))
    if curve.error:
        at, (low, high) = frame.x(curve.x), map(frame.y, _bar_ends(curve))
        shapes += svg.stroke(_lines(at, low, at, high), colour, 0.9)
    sample = line(np.array([0, SAMPLE_WIDTH]), np.zeros(2)) + marks(np.array([SAMPLE_WIDTH / 2]), np.zeros(1))
    return PartDrawing(curve.name, shapes, sample)


def _limit(limit: Limit, frame: PanelFrame, dashes: str) -> PartDrawing:
    path = ""
    if limit.y is not None:
        left, right = frame.x(limit.span) if limit.span else (frame.left, frame.left + frame.width)
        path += _lines(left, frame.y(limit.y), right, frame.y(limit.y))
    if limit.x is not None:
        low, high = frame.y(limit.span) if limit.span else (frame.bottom, frame.top)
        path += _lines(frame.x(limit.x), low, frame.x(limit.x), high)
    shapes, sample = (svg.stroke(each, RED, _LIMIT_WIDTH, dashes) for each in (path, f"M0 0h{SAMPLE_WIDTH}"))
    return PartDrawing(limit.name, shapes, sample)


def _area(area: Area, frame: PanelFrame) -> PartDrawing:
    x, low, high = np.broadcast_arrays(
        frame.x(area.x),
        frame.bottom if area.low is None else frame.y(area.low),
        frame.top if area.high is None else frame.y(area.high),
    )
    path = ""
    edges = np.flatnonzero(np.diff(np.isfinite(x + low + high), prepend=False, append=False))
    for run in map(slice, edges[::2], edges[1::2]):
        (out_x, out_y), (back_x, back_y) = thinned(x[run], low[run]), thinned(x[run], high[run])
        path += svg.outline(np.append(out_x, back_x[::-1]), np.append(out_y, back_y[::-1]))
    colour, swatch = GREEN if area.allowed else RED, svg.box(0, -3, SAMPLE_WIDTH, 6)
    return PartDrawing(area.name, *(svg.fill(each, colour, _AREA_OPACITY) for each in (path, swatch)))


def part_drawings(panel: Panel, frame: PanelFrame) -> Iterator[PartDrawing]:
    colours, dashes = cycle(colour for colour in COLOURS if colour != RED), cycle(_LIMIT_DASHES)
    for part in panel.contents:
        if isinstance(part, Curve):
            yield _curve(part, frame, colours)
        elif isinstance(part, Limit):
            yield _limit(part, frame, next(dashes))
        else:
            yield _area(part, frame)
