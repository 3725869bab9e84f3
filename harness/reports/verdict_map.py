"""Draws a verdict at each point of a grid of one or two parameters."""

import math
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from analysis.judging.checks import Verdict
from harness.reports import svg
from sequences.section import number

# A letter, and shades that stay apart in grey print.
_CELLS: dict[Verdict | None, tuple[str, str, str]] = {
    "pass": ("P", "#b7e4c7", "#05603a"),
    "fail": ("F", "#c62828", "#fff"),
    "inconclusive": ("?", "#f5b84b", "#000"),
    None: ("\N{EN DASH}", "#eef0f3", "#475467"),
}
# In points.
_MOST_CELL_WIDTH, _MOST_CELL_HEIGHT, _MOST_HEIGHT, _LINE, _PAD = 64.0, 30.0, 420.0, 11.5, 6.0
CAPTION = "P is a pass, F a fail, and ? is inconclusive. Each cell is one point that was simulated."


def _label(value: float) -> str:
    return number(value, "g")


def verdict_map(
    axes: Mapping[str, Sequence[float]], verdicts: Mapping[tuple[float, ...], Verdict | None]
) -> Markup:
    """The first parameter runs across, and the second upwards."""
    (x_name, x_values), *others = axes.items()
    y_name, y_values = others[0] if others else ("", ())
    rows = max(len(y_values), 1)
    cell_height = min(_MOST_CELL_HEIGHT, _MOST_HEIGHT / rows)
    grid_height = rows * cell_height
    y_lines = svg.wrapped(y_name, max(grid_height, _MOST_HEIGHT / 4))
    # A name that is longer than the grid is high has to fit above and below it.
    top = _PAD + max((max(map(svg.text_width, y_lines), default=0) - grid_height) / 2, 0)
    widest_x = max(svg.text_width(_label(value)) for value in x_values)
    widest_y = max((svg.text_width(_label(value)) for value in y_values), default=widest_x / 2)
    left, bottom = 3 * _PAD + _LINE * len(y_lines) + widest_y, top + grid_height
    cell_width = min(_MOST_CELL_WIDTH, (svg.WIDTH - left - widest_x / 2) / len(x_values))
    gap, has_letters = min(cell_width, cell_height) / 20, min(cell_width, cell_height) > _LINE

    def middle(column: int, row: int) -> tuple[float, float]:
        return left + (column + 0.5) * cell_width, bottom - (row + 0.5) * cell_height

    shapes = []
    for point, verdict in verdicts.items():
        x, y = middle(x_values.index(point[0]), y_values.index(point[1]) if others else 0)
        letter, colour, ink = _CELLS[verdict]
        width, height = cell_width - gap, cell_height - gap
        shapes.append(svg.fill(svg.box(x - width / 2, y - height / 2, width, height), colour))
        if has_letters:
            shapes.append(svg.text(letter, x, y + _PAD / 2, "middle", bold=True, colour=ink))
    for column in range(0, len(x_values), math.ceil((widest_x + _PAD) / cell_width)):
        shapes.append(svg.text(_label(x_values[column]), middle(column, 0)[0], bottom + _LINE, "middle"))
    for row in range(0, len(y_values), math.ceil(_LINE / cell_height)):
        shapes.append(svg.text(_label(y_values[row]), left - _PAD, middle(0, row)[1] + _PAD / 2, "end"))
    for order, line in enumerate(y_lines, 1):
        shapes.append(svg.text(line, order * _LINE, top + grid_height / 2, "middle", upright=True))
    x_lines = svg.wrapped(x_name, svg.WIDTH - left)
    for order, line in enumerate(x_lines, 2):
        x = left + max(len(x_values) * cell_width, svg.text_width(line)) / 2
        shapes.append(svg.text(line, x, bottom + _PAD / 2 + order * _LINE, "middle"))
    return svg.image(shapes, bottom + top + _PAD + _LINE * (1 + len(x_lines)), CAPTION)
