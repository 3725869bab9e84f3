"""Plots of measured and predicted jumps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from analysis.jump.outcome import JumpOutcome
from analysis.signals.frames import three_phases
from sequences.section import Curve, Limit, Panel, Plot

_TIME = "Time from the jump, ms"


def _label(outcome: JumpOutcome) -> str:
    quantity = {"phase": "active", "magnitude": "reactive"}[outcome.jump.kind] + f" {outcome.method.quantity}"
    return f"{'Rise' if outcome.jump.size < 0 else 'Fall'} of {quantity}, pu"


def _curve(name: str, outcome: JumpOutcome, until_s: float) -> Curve:
    trace = outcome.trace
    shown = (trace.time_s > -until_s / 8) & (trace.time_s <= until_s)
    return Curve(name, 1000 * trace.time_s[shown], trace.change_pu[shown])


def _limits(outcome: JumpOutcome, until_s: float) -> Iterator[Limit]:
    for criterion in outcome.criteria:
        if criterion.name == "peak_pu" and criterion.minimum:
            reach_ms = 1000 * min(until_s, outcome.trace.peak_within_s)
            yield Limit("Least peak", y=criterion.minimum, span=(0, reach_ms))
        elif criterion.name == "rise_s" and criterion.maximum:
            yield Limit("Longest rise", x=1000 * criterion.maximum)
        elif criterion.name == "hold_s" and criterion.minimum:
            yield Limit("Stays above", y=0, span=(0, 1000 * min(until_s, criterion.minimum)))


def jump_plot(caption: str, measured: JumpOutcome | None, predicted: JumpOutcome | None) -> Plot:
    """The first cycles with the limits, beside the whole event."""
    main = measured or predicted
    assert main

    def until(end_s: float) -> list[Curve | Limit]:
        curves = [_curve("Measured", measured, end_s)] if measured else []
        if predicted:
            expected = _curve("Predicted from the scan", predicted, end_s)
            curves.append(replace(expected, line="dashed", colour="orange"))
        return [*curves, *_limits(main, end_s)]

    close_s = 1.5 * max(main.trace.peak_within_s, *(each.maximum or 0 for each in main.criteria[:2]), 0)
    close, whole = until(close_s), until(min(main.trace.end_s, main.method.observation_s))
    if (rise_s := main.figures["rise_s"].value) < close_s:
        level_pu = np.interp([rise_s], main.trace.time_s, main.trace.change_pu)
        end_ms = np.array([1000 * rise_s])
        close.append(Curve("End of the rise", end_ms, level_pu, line="none", marks=True, colour="black"))
    title = f"{main.jump.kind.capitalize()} jump of {main.jump}"
    panels = [Panel(_TIME, _label(main), close, title=title, width=1.5), Panel(_TIME, "", whole)]
    return Plot(caption, panels, columns=2)


def window_plot(study: Sequence[JumpOutcome]) -> Plot:
    """The response through each window of the filter, beside the phase currents that it comes from."""
    transient = study[0].transient
    until_s = 3.5 * transient.cycle_s
    windows = [
        _curve(f"{1000 * each.method.window_s:.3g} ms", each, until_s)
        if each.method.window_s
        else replace(_curve("No filter", each, until_s), colour="grey")
        for each in study
    ]
    shown = transient.between(-transient.cycle_s, until_s)
    time_s = transient.time_s[shown]
    phases = three_phases(transient.current_pu[shown] * np.exp(2j * np.pi * transient.grid_hz * time_s))
    currents = [Curve("", 1000 * time_s, phase, line="thin") for phase in phases.T]
    panels = [
        Panel(_TIME, _label(study[0]), windows, title="Through each window", width=1.5),
        Panel(_TIME, "pu", currents, title="Phase currents, less steady ripple"),
    ]
    return Plot("A longer window lowers the peak and delays the rise.", panels, columns=2)
