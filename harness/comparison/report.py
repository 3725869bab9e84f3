"""One report on several results: firmware A against B, or a bench against a simulation."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.judging.checks import Check
from harness.assessment import Result
from harness.assessment.writing import write_keeping_earlier
from harness.comparison import plots as comparison_plots
from harness.comparison.compared import Compared, difference, group_scans, load_compared
from harness.reports.page import embed, render

MAX_RESULTS = len(comparison_plots.STYLES)
_STEP_FIGURES = {"peak_pu": ("Peak", 1, "pu"), "rise_s": ("Rise", 1000, "ms"), "hold_s": ("Hold", 1000, "ms")}
_STEP_FIGURES |= {"decay_s": ("Decay", 1000, "ms"), "settling_s": ("Settling", 1000, "ms")}


def compare(
    results: Iterable[Result | str | os.PathLike[str]], out: str | os.PathLike[str], trust_code: bool = False
) -> Path:
    """Writes the report. Each result is a Result, a run folder, or a folder that `--out` wrote.

    Differences are from the first. An earlier report that differs is kept under a numbered name.
    """
    sources = list(results)
    if not 2 <= len(sources) <= MAX_RESULTS:
        raise InputError(f"a comparison takes 2 to {MAX_RESULTS} results, not {len(sources)}")
    runs = [load_compared(source, order, trust_code) for order, source in enumerate(sources)]
    scans = [
        {
            "point": group[0].point,
            "members": [(scan, difference(group[0], scan)) for scan in group],
            "figure": embed(comparison_plots.scans_figure(group), "The Jacobians, overlaid"),
        }
        for group in group_scans(runs)
    ]
    page = render(
        "comparison.html",
        title=f"Comparison of {len(runs)} results",
        virtual=all(run.record["virtual"] for run in runs),
        runs=runs,
        ratings_differ=any(run.record["rating"] != runs[0].record["rating"] for run in runs),
        checks=_check_rows(runs),
        scans=scans,
        jumps=_jumps(runs),
        step_figures=_STEP_FIGURES,
    )
    write_keeping_earlier(Path(out), page)
    return Path(out)


def _check_rows(runs: Sequence[Compared]) -> dict[str, list[Check | None]]:
    """Each check's outcome in every run. One that a run repeats gets a row each time."""
    rows: dict[str, list[Check | None]] = {}
    for run in runs:
        seen = Counter[str]()
        for check in (Check(**stored) for stored in run.record["checks"]):
            name = f"{check.label}, {check.domain} domain"
            seen[name] += 1
            name += f" ({seen[name]})" * (seen[name] > 1)
            rows.setdefault(name, [None] * len(runs))[run.order] = check
    return rows


def _jumps(runs: Sequence[Compared]) -> list[dict[str, Any]]:
    sections = []
    for kind in ("phase", "magnitude"):
        steps = [(run, step) for run in runs for step in run.record["steps"] if step.get("jump_kind") == kind]
        if steps:
            traces = [(run, trace) for run in runs for trace in run.traces.get(kind, ())]
            figure = embed(comparison_plots.steps_figure(traces), "The steps, overlaid") if traces else None
            sections.append({"kind": kind, "steps": steps, "figure": figure})
    return sections
