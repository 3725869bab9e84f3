"""Runs the comparison of PLLs, and writes its report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from analysis.arrays import Floats
from controllers.grid_following.model import GridFollowing
from controllers.pll.comparison import (
    CONTENDERS,
    DEFAULT,
    HIDDEN_WEAK_GRID,
    NETWORK,
    NO_NETWORK,
    SCENARIOS,
    UNLEARNING,
    Score,
    Tally,
    held_out_case,
    score,
    score_case,
    tally,
)
from controllers.pll.design import Design, Tuning
from controllers.pll.trial import TrialOutcome, run_trial
from harness.reports.page import BLUE, GREY, ORANGE, RED, embed, plot_style, quick_figure, render

_BINS = 300
_SHOWN_CURRENT_PU, _SHOWN_UQ_PU = 0.7, 0.29


@dataclass(frozen=True)
class Comparison:
    tuning: Tuning
    outcomes: dict[str, dict[str, TrialOutcome]]
    scores: dict[str, dict[str, Score]]
    cases: int
    tallies: dict[str, Tally]

    @property
    def learning(self) -> str:
        """What the memory and each network add, from this run's own figures."""
        memory = "a stored limit" if self.tuning.memory == "limit" else "the online network"
        hidden = self.scores[HIDDEN_WEAK_GRID]
        sentences = [
            f"The default remembers a repeated oscillation with {memory}.",
            f"On the hidden weak grid it lowers its gains {hidden[DEFAULT].retreats} times and ends at ki "
            f"{hidden[DEFAULT].final_ki:.3g}.",
            f"With the online network that is {hidden[NETWORK].retreats} times "
            f"and ki {hidden[NETWORK].final_ki:.3g}.",
            f"With learning off it lowers them {hidden[UNLEARNING].retreats} times.",
        ]
        if self.cases:
            default, network, neither = (self.tallies[name] for name in (DEFAULT, NETWORK, NO_NETWORK))
            sentences += [
                f"Of {self.cases} random cases the default keeps lock in {default.kept_lock}, "
                f"the online network in {network.kept_lock}, "
                f"and a stored limit with no network at all in {neither.kept_lock}.",
                f"Steady, clean grids oscillate in {default.steady_grids_oscillating}, "
                f"{network.steady_grids_oscillating} and {neither.steady_grids_oscillating} of them.",
            ]
        return " ".join(sentences)

    def to_dict(self) -> dict[str, Any]:
        return {
            "scenarios": self.scores,
            "cases": self.cases,
            "random": self.tallies,
            "learning": self.learning,
        }


def compare(
    design: Design, model: GridFollowing, cases: int, progress: Callable[[float, float], None]
) -> Comparison:
    outcomes, random = {}, []
    for title, case in SCENARIOS.items():
        scaled = case.scaled_to(model)
        outcomes[title] = {
            name: run_trial(scaled, make(design, 0), model) for name, make in CONTENDERS.items()
        }
        progress(len(outcomes), len(SCENARIOS) + cases)
    for number in range(cases):
        random.append(score_case(design, held_out_case(number), model))
        progress(len(SCENARIOS) + number + 1, len(SCENARIOS) + cases)
    scores = {title: {name: score(each) for name, each in row.items()} for title, row in outcomes.items()}
    tallies = {name: tally(random, name, model) for name in CONTENDERS if cases}
    return Comparison(design.tuning, outcomes, scores, cases, tallies)


def _band(axes: Any, values: Floats, outcome: TrialOutcome, colour: str) -> None:
    """The least and the most in each sliver of time, which is all that a page could show."""
    width = outcome.samples(outcome.case.duration_s / _BINS)
    bins = values[: len(values) // width * width].reshape(-1, width)
    time_s = (np.arange(len(bins)) + 0.5) * width / outcome.model.parameters.sample_hz
    axes.fill_between(time_s, bins.min(axis=1), bins.max(axis=1), color=colour, linewidth=0.9)


@plot_style()
def _scenario_figure(outcomes: dict[str, TrialOutcome]) -> Figure:
    figure = quick_figure(5.0)
    figure.subplots_adjust(wspace=0.08, hspace=0.18)
    grid = figure.subplots(5, len(outcomes), sharex=True, sharey="row")
    for column, (name, outcome) in zip(grid.T, outcomes.items(), strict=True):
        duration_s, lost_s = outcome.case.duration_s, outcome.lost_lock_s
        shown = slice(None if lost_s is None else outcome.samples(max(lost_s, 0)))
        trace = outcome.trace[shown]
        signals = (
            trace["i"].real,
            trace["uq_v"],
            np.degrees(outcome.power_angle_rad[shown]),
            trace["kp"],
            trace["ki"],
        )
        for axes, values, colour in zip(column, signals, (GREY, BLUE, BLUE, ORANGE, ORANGE), strict=True):
            _band(axes, values, outcome, colour)
            if lost_s is not None:
                axes.axvspan(lost_s, duration_s, color=RED, alpha=0.12, linewidth=0)
        column[0].set_title(name.replace(", l", ",\nl").replace(", n", ",\nn"), fontsize=8)
        column[-1].set(xlabel="Time (s)", xlim=(0, 0.999 * duration_s))
        column[-1].locator_params(axis="x", nbins=3)
    most_kp, most_ki = (max(each.trace[gain].max() for each in outcomes.values()) for gain in ("kp", "ki"))
    rating = outcome.model.rating
    most_a, most_v = _SHOWN_CURRENT_PU * rating.peak_current_a, _SHOWN_UQ_PU * rating.peak_voltage_v
    spans = {
        "ia (A)": (-most_a, most_a),
        "uq (V)": (-most_v, most_v),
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
        title="Eight PLLs on the grid-following converter",
        result=comparison,
        plots=plots,
        scaled=comparison.tuning.converter != Tuning().converter,
    )
