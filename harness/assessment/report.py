"""A result as a page: the compliance report, and what a notebook shows."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.assessment.coverage import resting_on
from harness.assessment.digest import digest_of
from harness.assessment.run_record import DECISION_RULE
from harness.reports.page import render
from harness.reports.plots import Drawn, drawn
from harness.reports.verdict_map import CAPTION, verdict_map
from sequences.section import Part, Plot, Text

if TYPE_CHECKING:
    from harness.assessment.result import Result

MOST_NOTEBOOK_PLOTS = 12
# What fits a printed summary of two pages, beside the verdict and the record.
MOST_SUMMARY_ROWS, MOST_DIGEST_LINES = 4, 22


def _drawn_or_why_not(plot: Plot) -> Drawn | Text:
    """The step's figures and doubts are shown all the same."""
    try:
        return drawn(plot)
    except Exception as error:
        return Text(f"the plot {plot.caption!r} cannot be drawn: {type(error).__name__}: {error}", "warning")


def _sections(result: "Result") -> Iterator[list[Part | Drawn]]:
    everything = [step.findings for step in result.steps if step.findings]
    shown = Counter[tuple[str, str | None]]()
    for step in result.steps:
        try:
            parts = list(step.findings.section(everything)) if step.findings else []
            if any(isinstance(part, Plot) for part in parts):
                shown[step.kind, step.verdict] += 1
            if (most := step.of_kind.most_drawn) and shown[step.kind, step.verdict] > most:
                note = Text(
                    "The plots of this step are not drawn. Its captures are in the run folder.", "note"
                )
                parts = [*(part for part in parts if not isinstance(part, Plot)), note]
            yield [_drawn_or_why_not(part) if isinstance(part, Plot) else part for part in parts]
        except Exception as error:
            # A lab's own kind of test must not cost the run its report.
            yield [Text(f"this step cannot be shown: {type(error).__name__}: {error}", "warning")]


def _map_picture(result: "Result") -> Drawn | None:
    """If one or two parameters vary."""
    if not result.map:
        return None
    axes = {name: values for name, values in result.map.values.items() if len(values) > 1}
    verdicts = {tuple(point.parameters[name] for name in axes): point.verdict for point in result.map.points}
    return Drawn(verdict_map(axes, verdicts), CAPTION) if len(axes) in (1, 2) else None


def render_report(result: "Result") -> str:
    listed = {id(check) for each in result.coverage for checks in each.checks.values() for check in checks}
    other_checks = [check for check in result.checks if id(check) not in listed]
    rows = len(other_checks) + sum(
        len(made) or 1 for each in result.coverage for made in each.checks.values()
    )
    return render(
        "compliance.html",
        title=result.title,
        virtual=result.virtual,
        result=result,
        decision_rule=DECISION_RULE,
        is_long=bool(result.map) or rows > MOST_SUMMARY_ROWS,
        digest=digest_of(result.steps, MOST_DIGEST_LINES),
        unconfirmed=resting_on("no", result.coverage),
        most_digest_lines=MOST_DIGEST_LINES,
        other_checks=other_checks,
        steps=[] if result.map else list(zip(result.steps, _sections(result), strict=True)),
        map_picture=_map_picture(result),
    )


def notebook_html(result: "Result") -> str:
    steps = [(step.name, step.findings) for step in result.steps if step.findings]
    plots = [(name, drawn(each.plots[0]).image) for name, each in steps[:MOST_NOTEBOOK_PLOTS] if each.plots]
    return render("notebook.html", result=result, plots=plots, not_drawn=len(steps[MOST_NOTEBOOK_PLOTS:]))
