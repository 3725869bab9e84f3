"""The report's section on a user's own step: its checks, what it returned, and its captures."""

import math
from itertools import islice

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from analysis.arrays import Floats
from analysis.judging.checks import overall
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording
from harness.assessment.plain import PlainFindings
from harness.assessment.result import Result
from harness.reports.page import embed, plot_style, quick_figure, render
from harness.storage.json_text import to_json

MOST_PLOTS = 6
# Of each verdict, so that a sweep of thousands of steps still gives a page that opens.
MOST_STEPS_DRAWN = 30
_MOST_BINS = 1500
_READ_ROWS = 200_000


def _outline(recording: Recording, rating: Rating) -> tuple[Floats, Floats]:
    """Times, and rows of six channels, P and Q. Each bin gives its lowest and highest, so no peak is lost."""
    count = len(recording.samples)
    bin_rows = math.ceil(count / _MOST_BINS)
    read_rows = bin_rows * math.ceil(_READ_ROWS / bin_rows)
    extremes = []
    for first in range(0, count, read_rows):
        rows = np.asarray(recording.samples[first : first + read_rows])
        power_pu = 1.5 * space_vector(rows[:, :3]) * space_vector(rows[:, 3:]).conj() / rating.s_base_va
        values = np.column_stack([rows, power_pu.real, power_pu.imag])
        starts = np.arange(0, len(values), bin_rows)
        extremes.append(
            np.stack([each.reduceat(values, starts) for each in (np.minimum, np.maximum)], axis=1)
        )
    time_s = np.repeat(np.arange(0, count, bin_rows), 2) / recording.sample_rate_hz
    return time_s, np.concatenate(extremes).reshape(len(time_s), -1)


@plot_style()
def capture_figure(recording: Recording, rating: Rating) -> Figure:
    time_s, values = _outline(recording, rating)
    figure = quick_figure(4.2)
    panels = figure.subplots(3, sharex=True)
    figure.subplots_adjust(right=0.93)
    contents = (("Voltage, V", "abc", 0), ("Current, A", "abc", 3), ("Power, pu", "PQ", 6))
    for axes, (title, names, first) in zip(panels, contents, strict=True):
        for column, name in enumerate(names, first):
            axes.plot(time_s, values[:, column], lw=0.7, label=name, rasterized=True)
        axes.set_ylabel(title)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
        axes.margins(x=0)
    panels[-1].set_xlabel("Time from the capture's start, s")
    return figure


def _is_drawn(findings: PlainFindings, result: Result) -> bool:
    verdict = overall(findings.checks)
    alike = (
        step.findings
        for step in result.steps
        if isinstance(step.findings, PlainFindings) and step.findings.recordings and step.verdict == verdict
    )
    return bool(findings.recordings) and any(each is findings for each in islice(alike, MOST_STEPS_DRAWN))


def section(findings: PlainFindings, result: Result) -> Markup:
    returned = findings.details.get("returned")
    plots = [
        (recording.name, embed(capture_figure(recording, result.rating), "Voltages, currents and power"))
        for recording in findings.recordings[: MOST_PLOTS if _is_drawn(findings, result) else 0]
        if len(recording.samples)
    ]
    return Markup(
        render(
            "plain.html",
            checks=findings.checks,
            returned=None if returned is None else to_json(returned, indent=1),
            plots=plots,
            not_drawn=len(findings.recordings) - len(plots),
        )
    )
