"""The page that lists a schedule's runs and plots each margin over time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from matplotlib.dates import ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from analysis.judging.checks import Check
from harness.reports.page import RED, WIDTH_IN, embed, literal, plot_style, write_page

LISTED_RUNS = 1000


@plot_style()
def margin_figure(job: str, entries: Sequence[Mapping[str, Any]]) -> Figure | None:
    """For each check, its least margin in each run."""
    margins: dict[str, dict[datetime, float]] = defaultdict(dict)
    for entry in entries:
        due = datetime.fromisoformat(entry["due"]).replace(tzinfo=None)
        for check in entry.get("checks", ()):
            if check["margin_db"] is not None:
                series = margins[f"{Check(**check).label} ({check['domain']})"]
                series[due] = min(check["margin_db"], series.get(due, check["margin_db"]))
    if not margins:
        return None
    figure = Figure(figsize=(WIDTH_IN, 3.0))
    axes = figure.subplots()
    axes.axhline(0, color=RED, linewidth=1)
    for label, series in margins.items():
        axes.plot(date2num(list(series)), list(series.values()), marker="o", label=literal(label))  # type: ignore[no-untyped-call]
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.set(title=literal(job), ylabel="Margin, dB")
    figure.legend(loc="outside right upper")
    return figure


def write_index(out: Path, history: Sequence[Mapping[str, Any]], time_zone: str) -> None:
    jobs = dict.fromkeys(entry["job"] for entry in history)
    figures = {job: margin_figure(job, [entry for entry in history if entry["job"] == job]) for job in jobs}
    write_page(
        out / "index.html",
        "schedule.html",
        title="Scheduled runs",
        virtual=any(entry.get("virtual") for entry in history),
        time_zone=time_zone,
        plots=[embed(figure, f"Margins of {job}") for job, figure in figures.items() if figure],
        total=len(history),
        entries=[
            {
                **entry,
                "has_report": bool(entry["folder"]) and (out / entry["folder"] / "report.html").exists(),
            }
            for entry in reversed(history[-LISTED_RUNS:])
        ],
    )
