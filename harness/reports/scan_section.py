"""A scan's part of the compliance report."""

import numpy as np
from markupsafe import Markup

from analysis.frequency.response import ELEMENTS
from analysis.jump.criteria import show_impedance
from harness.assessment.result import Result
from harness.assessment.scan import ScanFindings
from harness.reports.bode import bode_figure, jacobian_figure
from harness.reports.page import embed, render
from harness.reports.step_section import figure_rows
from harness.reports.time_plots import step_figure, waveform_figure


def section(scan: ScanFindings, result: Result) -> Markup:
    response = scan.response
    stepped = {each.outcome.jump.element for each in result.jumps}
    # A prediction is drawn over the measured step where there is one.
    predicted = [
        (step, figure_rows(None, step.outcome), embed(step_figure(None, step.outcome), "Predicted step"))
        if step.outcome
        else (step, [], None)
        for element, step in scan.predictions.items()
        if element not in stepped
    ]
    shown = scan.recordings[-1] if scan.recordings else None
    jacobian = response.jacobian.reshape(-1, len(ELEMENTS))
    polar = np.stack(
        [abs(jacobian), np.angle(jacobian, deg=True), response.sigma.reshape(jacobian.shape)], -1
    )
    page = render(
        "scan.html",
        scan=scan,
        response=response,
        in_data=show_impedance(scan.impedance_pu) if scan.impedance_pu else None,
        bode=embed(bode_figure(scan), "Bode plot with the envelope") if scan.checks else None,
        jacobian=embed(jacobian_figure(scan), "Bode plot of the Jacobian"),
        derived=[(title, text.replace("+/-", "±")) for title, text in scan.derived_lines()],
        predicted=predicted,
        shown=shown,
        waveforms=embed(waveform_figure(shown, scan.rating), "Waveforms") if shown else None,
        elements=list(ELEMENTS),
        tones=zip(response.frequency_hz, polar, strict=True),
    )
    return Markup(page)
