"""The page that lists a folder's runs, and plots each margin, figure and check from run to run."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from harness.comparison.listed import Listed, list_runs
from harness.comparison.trends import trend_pictures
from harness.reports.page import render
from harness.storage.evidence.layout import MANIFEST

INDEX = "index.html"
# Each of these is the latest. A browser is slow with more.
MOST_ROWS, MOST_POINTS, MOST_STEPS = 5000, 1000, 100
_OUR_PAGE = b"Written by gridbench"


def _series(runs: Sequence[Listed]) -> Iterable[list[Listed]]:
    """The one that ran last comes first."""
    series: dict[tuple[str, ...], list[Listed]] = {}
    for run in reversed(runs):
        if run.series and run.values:
            series.setdefault(run.series, []).append(run)
    return (members[:MOST_POINTS][::-1] for members in series.values())


def write_index(folder: Path, history: Iterable[Mapping[str, Any]] = ()) -> list[Listed]:
    path = folder / INDEX
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} is one run. Give the folder that holds the runs")
    if path.exists() and (content := path.read_bytes()) and _OUR_PAGE not in content:
        raise InputError(f"{path} was not written by gridbench, and nothing is overwritten: move it away")
    runs = list_runs(folder, history)
    origins = [run.provenance for run in runs if run.provenance]
    page = render(
        "index.html",
        title=f"Index of {folder.resolve().name}",
        virtual=bool(origins) and all(each.virtual for each in origins),
        total=len(runs),
        runs=runs[-MOST_ROWS:][::-1],
        trends=[(members, *trend_pictures(members, MOST_STEPS)) for members in _series(runs)],
    )
    # A browser that reloads it never sees half a page.
    draft = path.with_name(f"{INDEX}.part")
    draft.write_text(page, encoding="utf-8", errors="replace")
    draft.replace(path)
    return runs
