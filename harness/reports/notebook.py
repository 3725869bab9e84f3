"""How a result shows in a notebook: its checks and plots, with no styles that would spill into the page."""

from harness.assessment.jump import JumpFindings
from harness.assessment.result import Result
from harness.assessment.scan import ScanFindings
from harness.reports.bode import bode_figure
from harness.reports.page import embed, render
from harness.reports.time_plots import step_figure

MOST_PLOTS = 12


def notebook_html(result: Result) -> str:
    steps = [step for step in result.steps if isinstance(step.findings, ScanFindings | JumpFindings)]
    plots = []
    for step in steps[:MOST_PLOTS]:
        if isinstance(step.findings, ScanFindings):
            plots.append((step.name, embed(bode_figure(step.findings), "Bode plot")))
        elif isinstance(step.findings, JumpFindings):
            plots.append((step.name, embed(step_figure(step.findings.outcome, None), "Step response")))
    return render("notebook.html", result=result, plots=plots, not_drawn=len(steps) - len(plots))
