"""What every report shares: one offline HTML page, with embedded figures in one style."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
from cycler import cycler
from markupsafe import Markup

from harness.storage.json_text import CONVENTIONS
from sequences.section import amount, number, span

# matplotlib is slow to load, and a run's report does without it.
if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# These stay apart in grey print and for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED, GREY = COLOURS = (
    "#0b5cad", "#e08a00", "#00866b", "#9b4f96", "#56b4e9", "#c62828", "#667085",
)  # fmt: skip
WIDTH_IN = 9.0
_MOST_IN_MARGIN = 120

_STYLE = {
    "axes.edgecolor": "#98a2b3",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "figure.figsize": (WIDTH_IN, 4.0),
    "font.size": 9,
    "grid.color": "#e4e7ec",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "svg.hashsalt": "gridbench",
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Make each `matplotlib.figure.Figure` inside this. It works as a decorator too."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        yield


def quick_figure(height_in: float, gap: float = 0.22, foot_in: float = 0.5) -> "Figure":
    """With fixed margins, which draws in half the time. `gap` is a share of a column's width."""
    import matplotlib.figure

    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure = matplotlib.figure.Figure(figsize=(WIDTH_IN, height_in))
    figure.subplots_adjust(0.075, foot_in / height_in, 0.985, 1 - 0.3 / height_in, gap, 0.08)
    return figure


def plain_log_ticks(axis: "Axis") -> None:
    """Labels a logarithmic axis 1, 2, 5, 10, which also draws quicker than powers of ten."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def literal(text: str) -> str:
    """A user's text as a plot label, where dollar signs would start a formula."""
    return text.replace("$", r"\$")


@plot_style()
def embed(figure: "Figure", description: str) -> Markup:
    """An `<img>` that holds the figure as SVG. Give dense artists `rasterized=True`."""
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(drawing.getvalue()).decode("ascii")
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(description, encoded)


def _opening(text: str) -> str:
    return text[:1].upper() + text[1:]


def _css_text(text: str) -> Markup:
    """A user's text as a string of CSS, in which no character can end the string or the style sheet."""
    return Markup('"{}"').format("".join(f"\\{ord(character):06x}" for character in text[:_MOST_IN_MARGIN]))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    amount=amount,
    css_text=_css_text,
    link=lambda path: quote(os.fsencode(path)),
    span=span,
    number=number,
    opening=_opening,
    sentence=lambda text: f"{_opening(text).rstrip('.')}.",
)
_TEMPLATES.globals.update(version=version("gridbench"), conventions=CONVENTIONS)


def render(template: str, **context: Any) -> str:
    """Fills a file of `templates/`. One that extends base.html takes `title`, and `virtual` if it was."""
    return _TEMPLATES.get_template(template).render(**context)


def write_page(path: Path, template: str, **context: Any) -> None:
    page = render(template, **context)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
