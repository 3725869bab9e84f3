"""The parts of which a kind of test builds its section of the report. They hold text and numbers only."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from analysis.arrays import Floats
from analysis.judging.checks import Verdict
from analysis.reading import readable_unit

Colour = Literal["blue", "orange", "green", "purple", "sky", "red", "grey", "black"]


def number(value: float | None, spec: str = ".4g", unit: str = "") -> str:
    """As a report prints it."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    text = format(value, f"+z{spec[1:]}" if spec.startswith("+") else f"z{spec}")
    return "\N{NO-BREAK SPACE}".join((text.replace("-", "\N{MINUS SIGN}"), unit)).rstrip()


def amount(value: float | None, unit: str | None, spec: str = ".4g") -> str:
    """As `number`, in the unit that reads best."""
    factor, unit = readable_unit(unit or "", value)
    return number(value and factor * value, spec, unit)


def span(low: float, high: float, unit: str | None) -> str:
    factor, unit = readable_unit(unit or "", low, high)
    return f"{number(factor * low)} to {number(factor * high, unit=unit)}"


@dataclass(frozen=True, eq=False)
class Curve:
    """With no name it is left out of the legend. With no colour it takes the next one."""

    name: str
    x: Floats
    y: Floats
    _: KW_ONLY
    line: Literal["solid", "dashed", "thin", "none"] = "solid"
    marks: bool = False
    colour: Colour | None = None
    # Bars, as their lengths below and above each point.
    error: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class Limit:
    """A red line at a value of y, or of x. It crosses the panel, unless it has a span on the other axis."""

    name: str
    _: KW_ONLY
    y: float | None = None
    x: float | None = None
    span: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Area:
    """Green if a curve belongs in it, and else red. An edge that is None is the panel's own."""

    name: str
    x: Floats
    low: Floats | float | None
    high: Floats | float | None
    allowed: bool = False


@dataclass(frozen=True, eq=False)
class Panel:
    x_label: str
    y_label: str
    contents: Sequence[Curve | Limit | Area]
    _: KW_ONLY
    title: str = ""
    log_x: bool = False
    # Puts the ticks at round angles.
    y_in_degrees: bool = False
    # Beside the other panels.
    width: float = 1.0
    height: float = 1.0


@dataclass(frozen=True, eq=False)
class Plot:
    """The panels fill one column after another. Those of a column share their x axis."""

    caption: str
    panels: Sequence[Panel]
    columns: int = 1


@dataclass(frozen=True)
class Badge:
    """A verdict, in a table."""

    verdict: Verdict


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Badge]]
    # A long table is folded away behind this line.
    folded: str = ""


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "heading", "note", "warning", "verbatim"] = "plain"


Part = Plot | Table | Facts | Text


def warnings(sentences: Sequence[str]) -> list[Text]:
    return [Text(sentence, "warning") for sentence in sentences]
