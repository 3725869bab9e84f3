"""A step test's part of the compliance report."""

import math
from typing import Any

from markupsafe import Markup

from analysis.jump.criteria import Name, show, show_impedance, show_reading
from analysis.jump.outcome import JumpOutcome
from analysis.jump.prediction import departure
from analysis.reading import Reading
from harness.assessment.jump import JumpFindings
from harness.assessment.result import Result
from harness.reports.page import embed, render
from harness.reports.time_plots import step_figure, window_figure

_TITLES: dict[Name, str] = {
    "peak_pu": "Peak",
    "rise_s": "Rise to 90 %",
    "hold_s": "Hold",
    "decay_s": "Decay time constant",
    "settling_s": "Settling",
}


def _interval(name: Name, reading: Reading) -> str:
    if math.isinf(reading.high):
        return f"over {show(name, reading.low)}"
    return f"{show(name, reading.low)} to {show(name, reading.high)}"


def figure_rows(measured: JumpOutcome | None, predicted: JumpOutcome | None) -> list[dict[str, Any]]:
    main = measured or predicted
    assert main
    criteria = {criterion.name: criterion for criterion in main.criteria}
    return [
        {
            "title": title,
            "measured": show_reading(name, measured.figures[name]) if measured else None,
            "interval": _interval(name, criteria[name].reading if name in criteria else main.figures[name]),
            "predicted": show_reading(name, predicted.figures[name]) if predicted else None,
            "criterion": criteria.get(name),
        }
        for name, title in _TITLES.items()
    ]


def section(findings: JumpFindings, result: Result) -> Markup:
    measured, step = findings.outcome, findings.step
    prediction = result.prediction_for(findings)
    predicted = prediction.outcome if prediction else None
    in_summary = (each for each in result.comparisons if each.requirement == step.requirement)
    for_code = next((each.predicted for each in in_summary), None)
    windows = [
        (each, [show_reading(name, reading) for name, reading in each.figures.items()])
        for each in findings.window_study
    ]
    page = render(
        "step.html",
        step=step,
        measured=measured,
        prediction=prediction,
        predicted=predicted,
        for_code=for_code,
        code_impedance=show_impedance(for_code.impedance_pu) if for_code else None,
        departure=departure(measured, prediction) if prediction else None,
        impedance=None if step.impedance_pu is None else show_impedance(step.impedance_pu),
        peak_current_pu=abs(measured.transient.current_pu).max(),
        rows=figure_rows(measured, predicted),
        plot=embed(step_figure(measured, predicted), "The step response"),
        window_plot=embed(window_figure(findings.window_study), "The step through each window of the filter"),
        titles=list(_TITLES.values()),
        windows=windows,
    )
    return Markup(page)
