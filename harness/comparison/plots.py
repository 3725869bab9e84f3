"""Several results on one set of axes. Each keeps its colour and marker throughout."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.arrays import Floats
from analysis.frequency.response import ELEMENTS
from harness.comparison.compared import Compared, ComparedScan
from harness.reports.page import COLOURS, WIDTH_IN, literal, plain_log_ticks, plot_style

STYLES = list(zip(COLOURS, "os^vDP*", strict=True))
# The elements that the codes check come first.
_PLACES = {"P/theta": (0, 0), "Q/V": (0, 1), "P/V": (2, 0), "Q/theta": (2, 1)}
_CLOSE_UP_S = 0.05
_MOST_POINTS = 2000


@plot_style()
def scans_figure(scans: Sequence[ComparedScan]) -> Figure:
    """Magnitude and phase of each element, in a band of two standard uncertainties."""
    figure = Figure(figsize=(WIDTH_IN, 7.6))
    axes = figure.subplots(4, 2, sharex=True, height_ratios=(3, 2, 3, 2))
    for index, element in enumerate(ELEMENTS):
        row, column = _PLACES[element]
        magnitude, phase = axes[row : row + 2, column]
        middle_deg = None
        for scan in scans:
            colour, marker = STYLES[scan.order]
            size = np.maximum(np.abs(scan.jacobian[:, index]), 1e-5)
            degrees = np.degrees(np.unwrap(np.angle(scan.jacobian[:, index])))
            middle_deg = (np.median(degrees) + 45) % 360 - 45 if middle_deg is None else middle_deg
            degrees -= 360 * np.round((np.median(degrees) - middle_deg) / 360)
            spread = np.minimum(2 * scan.sigma[:, index] / size, 0.9)
            low_db, size_db, high_db = 20 * np.log10(size * (1 + np.outer([-1, 0, 1], spread)))
            style = {"color": colour, "marker": marker, "lw": 1, "ms": 3, "markevery": 1 + len(size) // 60}
            magnitude.plot(scan.frequency_hz, size_db, label=literal(scan.label[:60]), **style)
            magnitude.fill_between(scan.frequency_hz, low_db, high_db, color=colour, alpha=0.2, lw=0)
            phase.plot(scan.frequency_hz, degrees, **style)
        magnitude.set(title=element, ylabel="Magnitude, dB", xscale="log")
        phase.set_ylabel("Phase, degrees")
        phase.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 1.5, 3, 4.5, 9, 10]))
    for bottom in axes[-1]:
        bottom.set_xlabel("Frequency in the dq frame, Hz")
        plain_log_ticks(bottom.xaxis)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


@plot_style()
def steps_figure(traces: Sequence[tuple[Compared, tuple[Floats, Floats]]]) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 3.2))
    close, whole = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    for run, (time_s, change_pu) in traces:
        for axes, until_s in ((close, _CLOSE_UP_S), (whole, min(time_s[-1], 2.0))):
            shown = np.flatnonzero((time_s > -until_s / 8) & (time_s <= until_s))
            shown = shown[:: 1 + len(shown) // _MOST_POINTS]
            axes.plot(
                1000 * time_s[shown],
                change_pu[shown],
                color=STYLES[run.order][0],
                label=literal(run.label[:60]),
            )
            axes.set_xlabel("Time from the jump, ms")
    close.set_ylabel("Response, pu")
    figure.legend(*close.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
