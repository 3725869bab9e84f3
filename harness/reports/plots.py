"""Draws the plots that kinds of test describe."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.arrays import Floats
from harness.reports.page import (
    COLOURS,
    GREEN,
    RED,
    embed,
    literal,
    plain_log_ticks,
    plot_style,
    quick_figure,
)
from sequences.section import Area, Curve, Limit, Panel, Plot

_COLOURS = dict(zip(("blue", "orange", "green", "purple", "sky", "red", "grey"), COLOURS, strict=True))
_LINES = {"solid": ("-", 1.2), "dashed": ("--", 1.2), "thin": ("-", 0.7), "none": ("none", 0.0)}
# Marks tell curves apart in grey print.
_MARKS = "os^vDP"
_MOST_POINTS = 2000
_PANEL_IN, _LEAST_COLUMN_IN, _AXIS_IN, _LEGEND_ROW_IN = 1.45, 2.0, 0.8, 0.2
_LEGEND_COLUMNS = 5


@dataclass(frozen=True)
class Drawn:
    image: Markup
    caption: str


def _outlined(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of a long curve, the lowest and the highest point of each stretch, so that no peak is lost."""
    if len(y) <= _MOST_POINTS:
        return x, y
    size = math.ceil(2 * len(y) / _MOST_POINTS)
    stretches = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    starts = size * np.arange(len(stretches))
    kept = np.unique([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)])
    kept = np.minimum(kept, len(y) - 1)
    return x[kept], y[kept]


def _draw_curve(axes: Axes, curve: Curve, colours: Iterator[str]) -> None:
    colour = _COLOURS.get(curve.colour, curve.colour) if curve.colour else next(colours)
    style, width = _LINES[curve.line]
    mark = _MARKS[COLOURS.index(colour) % len(_MARKS) if colour in COLOURS else 0] if curve.marks else ""
    x, y = np.asarray(curve.x), np.asarray(curve.y)
    if curve.error:
        axes.vlines(x, y - curve.error[0], y + curve.error[1], colour, lw=0.9)
    size = 5 if curve.line == "none" else 3.5
    axes.plot(
        *_outlined(x, y), color=colour, ls=style, lw=width, marker=mark, ms=size, label=literal(curve.name)
    )


def _draw_limit(axes: Axes, limit: Limit, style: str) -> None:
    label = literal(limit.name)
    for value, crossing, spanning in (
        (limit.y, axes.axhline, axes.hlines),
        (limit.x, axes.axvline, axes.vlines),
    ):
        if value is not None and limit.span:
            spanning(value, *limit.span, color=RED, ls=style, lw=1.2, label=label)
        elif value is not None:
            crossing(value, color=RED, ls=style, lw=1.2, label=label)


def _draw_area(axes: Axes, area: Area) -> None:
    bottom, top = axes.get_ylim()
    spare = 0.1 * (top - bottom)
    low, high = (
        bottom - spare if area.low is None else area.low,
        top + spare if area.high is None else area.high,
    )
    colour = GREEN if area.allowed else RED
    axes.fill_between(area.x, low, high, color=colour, alpha=0.12, lw=0, label=literal(area.name))
    axes.set_ylim(
        bottom=bottom - spare if area.low is None else None, top=top + spare if area.high is None else None
    )


def _draw_panel(axes: Axes, panel: Panel, is_lowest: bool) -> None:
    colours, styles = cycle(colour for colour in COLOURS if colour != RED), cycle(("--", ":", "-", "-."))
    # An area with an open edge needs the panel's range, so it comes last.
    for part in sorted(panel.contents, key=lambda part: isinstance(part, Area)):
        if isinstance(part, Curve):
            _draw_curve(axes, part, colours)
        elif isinstance(part, Limit):
            _draw_limit(axes, part, next(styles))
        else:
            _draw_area(axes, part)
    axes.set(title=literal(panel.title), ylabel=literal(panel.y_label))
    axes.set_xlabel(literal(panel.x_label) if is_lowest else "")
    if panel.log_x:
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    if panel.y_in_degrees:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=(1, 1.8, 3, 4.5, 9, 10)))


def _add_legends(figure: Figure, panels: Sequence[Axes], shared: bool) -> None:
    if shared:
        entries = {
            label: handle
            for axes in panels
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if entries:
            figure.legend(entries.values(), entries, loc="lower center", ncols=_LEGEND_COLUMNS)
        return
    for axes in panels:
        if axes.get_legend_handles_labels()[1]:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.6)


@plot_style()
def figure_of(plot: Plot) -> Figure:
    """Side by side, panels share one legend below them. In a single column, each has its own beside it."""
    rows, shared = len(plot.panels) // plot.columns, plot.columns > 1
    columns = [plot.panels[first : first + rows] for first in range(0, len(plot.panels), rows)]
    names = {part.name for panel in plot.panels for part in panel.contents if part.name}
    legend_in = _LEGEND_ROW_IN * math.ceil(len(names) / _LEGEND_COLUMNS) + 0.1 if shared and names else 0.0
    heights = [panel.height for panel in columns[0]]
    height_in = max(_PANEL_IN * sum(heights), _LEAST_COLUMN_IN) + _AXIS_IN + legend_in
    figure = quick_figure(height_in, foot_in=0.5 + legend_in)
    if names and not shared:
        figure.subplots_adjust(right=0.94 - 0.007 * min(30, max(map(len, names))))
    widths = [column[0].width for column in columns]
    grid = figure.subplots(
        rows, len(columns), sharex="col", squeeze=False, height_ratios=heights, width_ratios=widths
    )
    for column, stack in zip(columns, grid.T, strict=True):
        for panel, axes in zip(column, stack, strict=True):
            _draw_panel(axes, panel, is_lowest=axes is stack[-1])
    _add_legends(figure, list(grid.T.ravel()), shared)
    return figure


def drawn(plot: Plot) -> Drawn:
    return Drawn(embed(figure_of(plot), plot.caption), plot.caption)
