"""Bode plots of a scan."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.arrays import Complexes, Floats
from analysis.frequency.derived import power_per_frequency
from analysis.frequency.response import ELEMENTS
from analysis.judging.codes import JumpRequirement
from analysis.judging.envelope import envelope_of
from analysis.judging.margin_curve import margin_curve
from harness.assessment.scan import ScanFindings
from harness.reports.page import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    RED,
    literal,
    plain_log_ticks,
    plot_style,
    quick_figure,
)

_COLOURS = {"P/theta": BLUE, "Q/V": GREEN, "P/V": ORANGE, "Q/theta": PURPLE}
_MARKERS = {"P/theta": "o", "Q/V": "s", "P/V": "^", "Q/theta": "v"}


def _db(magnitude: Floats) -> Floats:
    return 20 * np.log10(np.maximum(magnitude, 1e-5))


def _draw(
    panels: tuple[Axes, Axes], element: str, tones_hz: Floats, value: Complexes, radius: Floats
) -> None:
    """With bars for the circle that holds the truth 95 % of the time."""
    size = np.maximum(abs(value), 1e-5)
    share = np.minimum(radius / size, 0.9)
    degrees = np.degrees(np.unwrap(np.angle(value)))
    degrees -= 360 * np.floor((np.median(degrees) + 45) / 360)
    bars = (np.array([-_db(1 - share), _db(1 + share)]), np.degrees(np.arcsin(share)))
    for axes, values, bar in zip(panels, (_db(size), degrees), bars, strict=True):
        colour, marker = _COLOURS.get(element, BLUE), _MARKERS.get(element, "o")
        axes.errorbar(tones_hz, values, bar, color=colour, marker=marker, lw=1, elinewidth=0.9, label=element)


def _finish(magnitude: Axes, phase: Axes, title: str) -> None:
    magnitude.set(title=title, ylabel="Magnitude, dB", xscale="log")
    phase.set(xlabel="Frequency in the dq frame, Hz", ylabel="Phase, degrees")
    phase.yaxis.set_major_locator(MaxNLocator(4, steps=(1, 1.8, 3, 4.5, 9, 10)))
    plain_log_ticks(phase.xaxis)


def _draw_check(magnitude: Axes, phase: Axes, scan: ScanFindings, requirement: JumpRequirement) -> None:
    element, envelope = requirement.element, envelope_of(requirement)
    assert envelope
    assert scan.code
    referred = scan.judged.behind(requirement.impedance_pu)
    at = (slice(None), *ELEMENTS[element])
    _draw((magnitude, phase), element, referred.frequency_hz, referred.jacobian[at], referred.expanded[at])
    band_hz = np.geomspace(*envelope.band_hz, 80)
    least_db = _db(envelope.magnitude(band_hz))
    floor_db = min(least_db.min(), magnitude.get_ylim()[0]) - 4
    magnitude.fill_between(
        band_hz, least_db, floor_db, color=RED, alpha=0.13, lw=0, label="Under the envelope"
    )
    magnitude.plot(band_hz, least_db, color=RED)
    magnitude.set_ylim(bottom=floor_db)
    if curve := margin_curve(scan.judged, requirement):
        worst = int(np.argmin(curve.margin_db()))
        margin_db, top_db = curve.margin_db()[worst], _db(np.abs(curve.value))[worst]
        label = f"Least margin, {margin_db:+.2f} dB"
        magnitude.vlines(
            curve.frequency_hz[worst], top_db - margin_db, top_db, "black", "dashed", label=label, lw=1
        )
    phase.fill_between(band_hz, 90, 270, color=GREEN, alpha=0.1, lw=0)
    magnitude.legend(loc="best")
    where = (
        f"behind SCR {requirement.scr:g}, X/R {requirement.x_over_r:g}"
        if requirement.scr
        else "at the terminals"
    )
    _finish(magnitude, phase, f"{literal(scan.code.name)} {element}, {where}")


@plot_style()
def bode_figure(scan: ScanFindings) -> Figure:
    """Each checked element against its envelope or, when none is checked, the whole Jacobian."""
    if not scan.checks:
        return jacobian_figure(scan)
    requirements = [each for each in scan.requirements if each.has_envelope]
    figure = quick_figure(4.6)
    panels = figure.subplots(2, len(requirements), sharex="col", squeeze=False, height_ratios=(3, 2))
    for (magnitude, phase), requirement in zip(panels.T, requirements, strict=True):
        _draw_check(magnitude, phase, scan, requirement)
    return figure


@plot_style()
def jacobian_figure(scan: ScanFindings) -> Figure:
    """All four elements at the terminals, and the response to frequency."""
    figure, response = quick_figure(4.4), scan.response
    left, right = figure.subplots(2, 2, sharex="col", width_ratios=(3, 2), height_ratios=(3, 2)).T
    tones_hz, expanded = response.frequency_hz, response.expanded
    for element in _COLOURS:
        at = (slice(None), *ELEMENTS[element])
        _draw(left, element, tones_hz, response.jacobian[at], expanded[at])
    left[0].legend(ncols=2, loc="best")
    _finish(left[0], left[1], "Jacobian at the terminals")
    _draw(
        right,
        "P/f",
        tones_hz,
        power_per_frequency(response)[0],
        expanded[:, 0, 1] * response.f0_hz / tones_hz,
    )
    _finish(right[0], right[1], "P/f")
    return figure
