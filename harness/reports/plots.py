"""Draws the plots that kinds of test describe, as SVG. Margins follow from the labels, so none is clipped."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from harness.reports import svg
from harness.reports.axis_scale import DEGREE_STEPS, ROUND_STEPS
from harness.reports.plot_parts import (
    SAMPLE_WIDTH,
    PanelFrame,
    PartDrawing,
    part_drawings,
    x_scale_of,
    y_scale_of,
)
from sequences.section import Panel, Plot

# In points.
_PANEL_HEIGHT, _LEAST_COLUMN_HEIGHT, _PANEL_GAP, _COLUMN_GAP, _EDGE = 104.0, 144.0, 10.0, 14.0, 4.0
_LINE, _TICK, _PAD = 11.5, 3.5, 3.5
_TITLE_SIZE, _TITLE_LINE = 10.0, 13.0
_LEGEND_SIZE, _LEGEND_GAP, _MOST_LEGEND_WIDTH = 8.0, 16.0, 150.0
# The least room for each tick.
_X_TICK_ROOM, _Y_TICK_ROOM, _DEGREE_TICK_ROOM = 42.0, 18.0, 22.0
# What is left for the axes of a lone column starts here, so that plots stand in line.
_LEAST_LEFT = 44.0
# From a label's middle to its baseline.
_HALF_LETTER = 3.0
_AXIS_COLOUR, _GRID_COLOUR, _AXIS_WIDTH = "#98a2b3", "#e4e7ec", 0.8


@dataclass(frozen=True)
class Drawn:
    image: Markup
    caption: str


@dataclass(frozen=True, eq=False)
class DrawnPlot(Plot):
    """One that a worker has drawn already."""

    image: Markup = Markup()  # noqa: RUF009


class _YAxis:
    def __init__(self, panel: Panel, height: float) -> None:
        self.scale, self.label = y_scale_of(panel), svg.wrapped(panel.y_label, height + _PANEL_GAP)
        steps, room = (DEGREE_STEPS, _DEGREE_TICK_ROOM) if panel.y_in_degrees else (ROUND_STEPS, _Y_TICK_ROOM)
        self.ticks = self.scale.ticks(height / room, steps)
        self.ticks_width = max(map(svg.text_width, self.ticks.values()), default=0.0) + _TICK + _PAD


class _Column:
    """Panels that share an x axis."""

    def __init__(self, panels: list[Panel], heights: Sequence[float]) -> None:
        self.panels, self.x_scale = panels, x_scale_of(panels)
        self.y_axes = [_YAxis(panel, height) for panel, height in zip(panels, heights, strict=False)]
        self.ticks_width = max(axis.ticks_width for axis in self.y_axes)
        label_lines = max(len(axis.label) for axis in self.y_axes)
        self.margin = self.ticks_width + _LINE * label_lines + _PAD
        self.left = self.width = 0.0

    def title(self, row: int) -> list[str]:
        title = self.panels[row].title if row < len(self.panels) else ""
        return svg.wrapped(title, self.width + _COLUMN_GAP, _TITLE_SIZE, bold=True)

    def x_label(self) -> list[str]:
        return svg.wrapped(self.panels[-1].x_label, self.width + _COLUMN_GAP)

    def x_ticks(self) -> dict[float, str]:
        """Fewer of them, if their labels would touch."""
        ticks = self.x_scale.ticks(self.width / _X_TICK_ROOM)
        kept, free_from = {}, -math.inf
        for value, label in ticks.items():
            at, half = self.left + self.width * float(self.x_scale.share(value)), svg.text_width(label) / 2
            fits = at - half >= free_from and at + half <= svg.WIDTH
            kept[value], free_from = (label, at + half + _PAD) if fits else ("", free_from)
        return kept

    def axes(self, row: int, frame: PanelFrame) -> Iterator[str]:
        y_axis, x_ticks = self.y_axes[row], self.x_ticks()
        left, top, bottom = frame.left, frame.top, frame.bottom
        across, up = frame.x(list(x_ticks)), frame.y(list(y_axis.ticks))
        grid = [f"M{x:.1f} {top:.1f}V{bottom:.1f}" for x in across]
        grid += [f"M{left:.1f} {y:.1f}h{frame.width:.1f}" for y in up]
        yield svg.stroke("".join(grid), _GRID_COLOUR, _AXIS_WIDTH)
        yield svg.stroke(f"M{left:.1f} {top:.1f}V{bottom:.1f}h{frame.width:.1f}", _AXIS_COLOUR, _AXIS_WIDTH)
        ticks = [f"M{x:.1f} {bottom:.1f}v{_TICK}" for x in across]
        ticks += [f"M{left:.1f} {y:.1f}h{-_TICK}" for y in up]
        yield svg.stroke("".join(ticks), "#000", _AXIS_WIDTH)

        for y, label in zip(up, y_axis.ticks.values(), strict=True):
            yield svg.text(label, left - _TICK - _PAD, y + _HALF_LETTER, "end")
        for above, line in enumerate(reversed(y_axis.label)):
            x = left - self.ticks_width - 2 * _PAD - above * _LINE
            yield svg.text(line, x, top + frame.height / 2, "middle", upright=True)
        for above, line in enumerate(reversed(self.title(row))):
            yield svg.text(line, left, top - 2 * _PAD - above * _TITLE_LINE, size=_TITLE_SIZE, bold=True)
        if row == len(self.panels) - 1:
            for x, label in zip(across, x_ticks.values(), strict=True):
                yield svg.text(label, x, bottom + _TICK + _LINE, "middle")
            for below, line in enumerate(self.x_label(), 2):
                yield svg.text(line, left + frame.width / 2, bottom + _TICK + _PAD + below * _LINE, "middle")


def _entry_width(lines: Sequence[str]) -> float:
    return SAMPLE_WIDTH + 2 * _PAD + max(svg.text_width(line, _LEGEND_SIZE) for line in lines)


def _entry(sample: str, lines: Sequence[str], x: float, y: float) -> Iterator[str]:
    yield f'<g transform="translate({x:.1f} {y:.1f})">{sample}</g>'
    for below, line in enumerate(lines):
        yield svg.text(line, x + SAMPLE_WIDTH + 2 * _PAD, y + _HALF_LETTER + below * _LINE, size=_LEGEND_SIZE)


def _name_lines(name: str, room: float = _MOST_LEGEND_WIDTH) -> list[str]:
    return svg.wrapped(name, room, _LEGEND_SIZE)


def _legend_height(panel: Panel) -> float:
    return _LINE * sum(len(_name_lines(name)) for name in {part.name for part in panel.contents})


def _samples(drawings: Iterable[PartDrawing]) -> dict[str, str]:
    return {each.name: each.sample for each in drawings if each.name.strip()}


def _legend_beside(panel: Panel, drawings: Sequence[PartDrawing], frame: PanelFrame) -> Iterator[str]:
    y = frame.top + (frame.height - _legend_height(panel) + _LINE) / 2
    for name, sample in _samples(drawings).items():
        yield from _entry(sample, _name_lines(name), frame.left + frame.width + 2 * _PAD, y)
        y += _LINE * len(_name_lines(name))


def _legend_below(drawings: Sequence[PartDrawing], top: float) -> tuple[list[str], float]:
    """In centred rows. Gives its shapes, and where it ends."""
    rows: list[list[tuple[str, list[str]]]] = []
    used = math.inf
    for name, sample in _samples(drawings).items():
        lines = _name_lines(name, svg.WIDTH / 2)
        if used + _entry_width(lines) > svg.WIDTH:
            rows.append([])
            used = 0.0
        rows[-1].append((sample, lines))
        used += _entry_width(lines) + _LEGEND_GAP
    shapes: list[str] = []
    for row in rows:
        x = (svg.WIDTH + _LEGEND_GAP - sum(_entry_width(lines) + _LEGEND_GAP for _, lines in row)) / 2
        for sample, lines in row:
            shapes += _entry(sample, lines, x, top + _LINE)
            x += _entry_width(lines) + _LEGEND_GAP
        top += _LINE * max(len(lines) for _, lines in row)
    return shapes, top + (_LINE / 2 if rows else 0)


def _side_by_side(stacks: Sequence[list[Panel]], heights: Sequence[float], right: float) -> list[_Column]:
    columns = [_Column(panels, heights) for panels in stacks]
    columns[0].margin = max(columns[0].margin, _LEAST_LEFT)
    room = right - sum(column.margin + _COLUMN_GAP for column in columns)
    shares, x = sum(column.panels[0].width for column in columns), 0.0
    for column in columns:
        column.left, column.width = x + column.margin, room * column.panels[0].width / shares
        x = column.left + column.width + _COLUMN_GAP
    return columns


def _image(plot: Plot) -> Markup:
    """Side by side, panels share one legend below them. In a single column, each has its own beside it."""
    rows = math.ceil(len(plot.panels) / plot.columns)
    stacks = [list(plot.panels[first : first + rows]) for first in range(0, len(plot.panels), rows)]
    shares = [panel.height for panel in stacks[0]]
    heights = [share * max(_PANEL_HEIGHT, _LEAST_COLUMN_HEIGHT / sum(shares)) for share in shares]
    right, is_alone = svg.WIDTH, len(stacks) == 1
    if is_alone:
        names = {part.name for panel in plot.panels for part in panel.contents if part.name.strip()}
        right -= max((_entry_width(_name_lines(name)) for name in names), default=0.0)
        heights = [max(each, _legend_height(panel)) for each, panel in zip(heights, plot.panels, strict=True)]
    columns = _side_by_side(stacks, heights, right)

    shapes: list[str] = []
    everything: list[PartDrawing] = []
    y = 0.0
    for row, height in enumerate(heights):
        y += _PANEL_GAP + _TITLE_LINE * max(len(column.title(row)) for column in columns)
        for column in (column for column in columns if row < len(column.panels)):
            frame = PanelFrame(column.left, y, column.width, height, column.x_scale, column.y_axes[row].scale)
            drawings = list(part_drawings(column.panels[row], frame))
            shapes += [*column.axes(row, frame), *(each.shapes for each in drawings)]
            shapes += _legend_beside(column.panels[row], drawings, frame) if is_alone else ()
            everything += drawings
        y += height
    y += _TICK + _PAD + _LINE * (1 + max(len(column.x_label()) for column in columns))
    legend, y = _legend_below([] if is_alone else everything, y + _EDGE)
    return svg.image(shapes + legend, y + _EDGE, plot.caption)


def drawn(plot: Plot) -> Drawn:
    return Drawn(plot.image if isinstance(plot, DrawnPlot) else _image(plot), plot.caption)


def drawn_ahead(plot: Plot) -> DrawnPlot:
    return DrawnPlot(plot.caption, plot.panels, plot.columns, _image(plot))
