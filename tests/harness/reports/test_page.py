import base64
import re

import matplotlib
from matplotlib.figure import Figure

from harness.reports.page import embed, literal, plot_style, render


def test_a_title_stays_text():
    page = render("base.html", title="<script>alert(1)</script>")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_only_a_virtual_page_is_marked():
    assert "simulated" in render("base.html", title="x", virtual=True)
    assert "simulated" not in render("base.html", title="x", virtual=False)


def test_a_figure_is_embedded_and_the_callers_style_is_left_alone():
    before = dict(matplotlib.rcParams)
    with plot_style():
        figure = Figure()
        figure.subplots().set_title(literal(r"$\nonsense$"))
    image = embed(figure, '"quoted"')
    assert 'alt="&#34;quoted&#34;"' in image
    assert b"<svg" in base64.b64decode(re.search('base64,(.*)"', image)[1])
    assert dict(matplotlib.rcParams) == before
