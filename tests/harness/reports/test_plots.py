"""The pictures of a report, read back from their SVG."""

import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from harness.reports.axis_scale import AxisScale
from harness.reports.page import BLUE
from harness.reports.plots import drawn
from harness.reports.verdict_map import verdict_map
from sequences.section import Area, Curve, Limit, Panel, Plot

X = np.linspace(1, 10, 10)
LONG = "Negative-sequence current over the rated peak, WITH MUCH MORE TO SAY, pu"


def picture(image):
    return ElementTree.fromstring(base64.b64decode(re.search('base64,(.*)"', image)[1]))


def labels(svg):
    """Each with its box, by the metrics of DejaVu Sans, which is a wide font."""
    for text in svg.iterfind(".//{*}text"):
        x, y = map(float, re.match(r"translate\((\S+) (\S+)\)", text.get("transform")).groups())
        font = FontProperties(
            family="DejaVu Sans", size=float(text.get("font-size")), weight=text.get("font-weight")
        )
        width, height, descent = text_to_path.get_text_width_height_descent(text.text or "", font, False)
        start = -width * {"start": 0, "middle": 0.5, "end": 1}[text.get("text-anchor")]
        if "rotate" in text.get("transform"):
            yield text.text, (x - height + descent, y - start - width, x + descent, y - start)
        elif text.text:
            yield text.text, (x + start, y - height + descent, x + start + width, y + descent)


def assert_readable(svg):
    _, _, width, height = map(float, svg.get("viewBox").split())
    found = list(labels(svg))
    for order, (words, (left, top, right, bottom)) in enumerate(found):
        assert 0 <= left < right <= width, words
        assert 0 <= top < bottom <= height, words
        for other, box in found[:order]:
            assert right <= box[0] or box[2] <= left or bottom <= box[1] or box[3] <= top, (words, other)


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("size", [1e-9, 1.0, -3e6])
def test_no_label_is_clipped_or_overlaps_another(columns, size):
    parts = [Curve(LONG, X * size, X * size), Limit("Limit", y=size), Area("Area", X * size, None, size)]
    panels = [Panel(LONG, LONG, parts, title=LONG, height=height) for height in (0.5, 1.0)] * columns
    assert_readable(picture(drawn(Plot("", panels, columns)).image))


@pytest.mark.parametrize("counts", [(2,), (200,), (3, 1), (60, 60)])
def test_no_label_of_a_map_is_either(counts):
    axes = {f"{LONG[:50]} {k}": [1234.5 * n for n in range(count)] for k, count in enumerate(counts)}
    assert_readable(picture(verdict_map(axes, {tuple(each[-1] for each in axes.values()): "pass"})))


def test_points_lie_where_the_ticks_say_and_a_gap_stays_a_gap():
    x, y = np.array([10.0, 100, 200, 1000]), np.array([0.0, 4, np.nan, 2])
    svg = picture(drawn(Plot("", [Panel("", "", [Curve("", x, y)], log_x=True)])).image)
    boxes = dict(labels(svg))
    (path,) = (each.get("d") for each in svg.iterfind(".//{*}path") if each.get("stroke") == BLUE)
    first, second = (np.array(part.split(), float).reshape(-1, 2) for part in path.split("M")[1:])
    for point, (x_tick, y_tick) in zip([first[1], *second], [("100", "4"), ("1000", "2")], strict=True):
        middle = np.mean(boxes[x_tick][::2]), np.mean(boxes[y_tick][1::2])
        assert point == pytest.approx(middle, abs=1)


def test_a_user_s_text_stays_text():
    words = '</text><script>$a$ & "b"\x1b'
    image = drawn(Plot(words, [Panel(words, "", [Curve(words, X, X)], title=words)])).image
    assert "<script" not in image
    assert [each.text for each in picture(image).iterfind(".//{*}text")].count(words[:-1] + " ") >= 2
    assert not list(picture(image).iterfind(".//{*}script"))


@pytest.mark.parametrize("y", [[], [np.nan], [1.0, np.inf], [5.0, 5.0], [0.0, 0.0], [1.0, 1 + 1e-15]])
@pytest.mark.parametrize("log_x", [False, True])
def test_curves_with_nothing_to_show_still_give_a_picture(y, log_x):
    curve = Curve("", np.arange(len(y)), y, marks=True, error=(np.zeros(len(y)),) * 2)
    svg = picture(drawn(Plot("", [Panel("x", "y", [curve], log_x=log_x)])).image)
    assert not re.search("nan|inf", ElementTree.tostring(svg, "unicode"))
    assert_readable(svg)


@given(st.floats(-1e12, 1e12), st.floats(-1e12, 1e12), st.floats(1, 20))
def test_each_tick_has_a_label_of_its_own_that_gives_its_value(first, second, most_steps):
    scale = AxisScale.around([first, second])
    ticks = scale.ticks(most_steps)
    assert len(set(ticks.values())) == len(ticks) >= 1
    for value, label in ticks.items():
        assert abs(float(label.replace("\N{MINUS SIGN}", "-")) - value) < 0.02 * (scale.high - scale.low)


def test_a_run_s_report_loads_no_matplotlib():
    program = "import sys, harness.cli.run, harness.assessment.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
