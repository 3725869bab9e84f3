"""The few shapes of which a picture is made. Lengths are in points, and y runs downwards."""

import base64
import re
import textwrap
import unicodedata
from typing import Literal

import numpy as np
from markupsafe import Markup, escape

from analysis.arrays import Floats

WIDTH = 648.0
FONT_SIZE = 9.0
# Characters that XML forbids, which would make the whole picture unreadable.
_FORBIDDEN = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
# In ems, for the widest font that a browser is likely to choose. The text is left to the browser to set.
_NARROW, _USUAL, _WIDE = 0.38, 0.64, 1.0
_BOLD_FACTOR = 1.13
# Far off the picture. A browser gives up on much larger numbers.
_FURTHEST = 1e5


def text_width(words: str, size: float = FONT_SIZE, bold: bool = False) -> float:
    def ems(letter: str) -> float:
        if letter in "MWmw%@\N{MINUS SIGN}" or unicodedata.east_asian_width(letter) in "WF":
            return _WIDE
        return _NARROW if letter in " .,:;!|'/()[]fijlrt" else _USUAL * (1.15 if letter.isupper() else 1)

    return sum(map(ems, words)) * size * (_BOLD_FACTOR if bold else 1)


def wrapped(words: str, room: float, size: float = FONT_SIZE, bold: bool = False) -> list[str]:
    """Lines that each fit the room."""
    for letters in range(min(len(words), int(room / size / _NARROW)), 0, -1):
        lines = textwrap.wrap(words, letters)
        if all(text_width(line, size, bold) <= room for line in lines):
            return lines
    return [words] if words else []


def text(
    words: str,
    x: float,
    y: float,
    anchor: Literal["start", "middle", "end"] = "start",
    *,
    size: float = FONT_SIZE,
    bold: bool = False,
    upright: bool = False,
    colour: str = "#000",
) -> str:
    """`y` is its baseline. An `upright` one reads from the bottom to the top."""
    turn, weight = " rotate(-90)" * upright, ' font-weight="bold"' * bold
    return (
        f'<text transform="translate({x:.1f} {y:.1f}){turn}" text-anchor="{anchor}" font-size="{size:g}" '
        f'fill="{colour}"{weight}>{escape(_FORBIDDEN.sub(" ", words))}</text>'
    )


def outline(x: Floats, y: Floats) -> str:
    """A path through the points, with a gap at each that is not finite."""
    # A point in the middle of a level line adds nothing but size.
    level, is_needed = np.round(y, 1), np.ones(len(y), bool)
    is_between = (x[:-2] <= x[1:-1]) & (x[1:-1] <= x[2:])
    is_needed[1:-1] = ~(is_between & (level[:-2] == level[1:-1]) & (level[1:-1] == level[2:]))
    x, y = x[is_needed], y[is_needed]
    is_known = np.isfinite(x) & np.isfinite(y)
    starts = ~np.append(False, is_known[:-1])[is_known]
    points = np.clip(np.column_stack([x, y])[is_known], -_FURTHEST, _FURTHEST)
    pattern = "".join(np.where(starts, "M%.1f %.1f", " %.1f %.1f").tolist())
    return pattern % tuple(points.ravel().tolist())


def stroke(path: str, colour: str, width: float, dashes: str = "") -> str:
    dashed = f' stroke-dasharray="{dashes}"' if dashes else ""
    return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:g}"{dashed}/>'


def fill(path: str, colour: str, opacity: float = 1.0) -> str:
    return f'<path d="{path}" fill="{colour}" fill-opacity="{opacity:g}"/>'


def box(x: float, y: float, width: float, height: float) -> str:
    return f"M{x:.1f} {y:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}z"


def image(shapes: list[str], height: float, description: str) -> Markup:
    """An `<img>`, within which no text can act on the page."""
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH:g} {height:.0f}" width="{WIDTH:g}pt" '
        f'height="{height:.0f}pt" font-family="Segoe UI, DejaVu Sans, Arial, sans-serif" '
        f'stroke-linejoin="round">{"".join(shapes)}</svg>'
    )
    encoded = base64.b64encode(picture.encode()).decode("ascii")
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(description, encoded)
