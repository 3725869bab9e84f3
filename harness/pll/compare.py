"""Runs the comparison of PLLs, and writes its report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from analysis.arrays import Floats
from analysis.errors import InputError
from controllers.grid_following.equations import PEAK_V
from controllers.pll.comparison import (
    CONTENDERS,
    DEFAULT,
    SCENARIOS,
    UNLEARNING,
    Score,
    Tally,
    score,
    score_random_case,
    tally,
)
from controllers.pll.design import STEP_S, Design
from controllers.pll.trial import Outcome, run_trial
from harness.reports.page import BLUE, GREY, ORANGE, RED, embed, plot_style, quick_figure, render

_BINS = 300


@dataclass(frozen=True)
class Comparison:
    outcomes: dict[str, dict[str, Outcome]]
    scores: dict[str, dict[str, Score]]
    cases: int
    tallies: dict[str, Tally]

    @property
    def learning(self) -> str:
        """What learning adds, from this run's own figures."""
        names, hidden = (DEFAULT, UNLEARNING, "simple rule"), self.scores[list(SCENARIOS)[-1]]
        retreats, ki = ([getattr(hidden[name], key) for name in names] for key in ("retreats", "final_ki"))
        text = (
            f"On the hidden weak grid the default retreats {retreats[0]} times and ends at ki {ki[0]:.0f}. "
            f"With learning off it retreats {retreats[1]} times. The simple rule ends at ki {ki[2]:.0f}."
        )
        if not self.cases:
            return text
        kept = [self.tallies[name].kept_lock for name in names]
        return (
            f"Of {self.cases} random cases the default keeps lock in {kept[0]}, "
            f"with learning off in {kept[1]}, and the simple rule in {kept[2]}. {text}"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "scenarios": self.scores,
            "cases": self.cases,
            "random": self.tallies,
            "learning": self.learning,
        }


def compare(design: Design, cases: int, progress: Callable[[float, float], None]) -> Comparison:
    tuning = design.tuning
    if tuning.f0_hz != 50 or abs(tuning.peak_voltage_v / PEAK_V - 1) > 0.1:
        raise InputError(f"the scenarios are at 50 Hz and {PEAK_V:.0f} V peak, and these weights are not")
    outcomes, random = {}, []
    for title, case in SCENARIOS.items():
        outcomes[title] = {name: run_trial(case, make(design, 0)) for name, make in CONTENDERS.items()}
        progress(len(outcomes), len(SCENARIOS) + cases)
    for number in range(cases):
        random.append(score_random_case(design, number))
        progress(len(SCENARIOS) + number + 1, len(SCENARIOS) + cases)
    scores = {title: {name: score(each) for name, each in row.items()} for title, row in outcomes.items()}
    return Comparison(outcomes, scores, cases, {name: tally(random, name) for name in CONTENDERS if cases})


def _band(axes: Any, values: Floats, duration_s: float, colour: str) -> None:
    """The least and the most in each sliver of time, which is all that a page could show."""
    width = round(duration_s / STEP_S / _BINS)
    bins = values[: len(values) // width * width].reshape(-1, width)
    time_s = (np.arange(len(bins)) + 0.5) * width * STEP_S
    axes.fill_between(time_s, bins.min(axis=1), bins.max(axis=1), color=colour, linewidth=0.9)


@plot_style()
def _scenario_figure(outcomes: dict[str, Outcome]) -> Figure:
    figure = quick_figure(5.0)
    figure.subplots_adjust(wspace=0.08, hspace=0.18)
    grid = figure.subplots(5, len(outcomes), sharex=True, sharey="row")
    for column, (name, outcome) in zip(grid.T, outcomes.items(), strict=True):
        duration_s, lost_s = outcome.case.duration_s, outcome.lost_lock_s
        shown = slice(None if lost_s is None else round(lost_s / STEP_S))
        trace = outcome.trace[shown]
        signals = (
            trace["i"].real,
            trace["uq_v"],
            np.degrees(outcome.power_angle_rad[shown]),
            trace["kp"],
            trace["ki"],
        )
        for axes, values, colour in zip(column, signals, (GREY, BLUE, BLUE, ORANGE, ORANGE), strict=True):
            _band(axes, values, duration_s, colour)
            if lost_s is not None:
                axes.axvspan(lost_s, duration_s, color=RED, alpha=0.12, linewidth=0)
        column[0].set_title(name, fontsize=8)
        column[-1].set(xlabel="Time (s)", xlim=(0, 0.999 * duration_s))
        column[-1].locator_params(axis="x", nbins=4)
    most_kp, most_ki = (max(each.trace[gain].max() for each in outcomes.values()) for gain in ("kp", "ki"))
    spans = {
        "ia (A)": (-150, 150),
        "uq (V)": (-90, 90),
        "Angle (deg)": (0, 70),
        "kp": (0, 1.1 * most_kp),
        "ki": (0, 1.1 * most_ki),
    }
    for axes, (label, span) in zip(grid[:, 0], spans.items(), strict=True):
        axes.set(ylabel=label, ylim=span)
        axes.locator_params(axis="y", nbins=3)
    return figure


def render_comparison(comparison: Comparison) -> str:
    plots = {title: embed(_scenario_figure(row), title) for title, row in comparison.outcomes.items()}
    return render(
        "pll_comparison.html",
        title="Six PLLs on the grid-following converter",
        result=comparison,
        plots=plots,
    )
