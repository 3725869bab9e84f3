"""Plots against time: waveforms, and measured and predicted steps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.arrays import Floats
from analysis.jump.outcome import JumpOutcome
from analysis.rating import Rating
from analysis.signals.frames import space_vector, three_phases
from analysis.signals.recording import Recording
from harness.reports.page import BLUE, GREY, ORANGE, RED, plot_style, quick_figure

_LONGEST_S = 1.0
_MOST_POINTS = 2000


def _thinned(*series: Floats) -> list[Floats]:
    stride = 1 + len(series[0]) // _MOST_POINTS
    return [values[::stride] for values in series]


def _label(outcome: JumpOutcome) -> str:
    quantity = {"phase": "active", "magnitude": "reactive"}[outcome.jump.kind] + f" {outcome.method.quantity}"
    return f"{'Rise' if outcome.jump.size < 0 else 'Fall'} of {quantity}, pu"


def _plot_trace(
    axes: Axes, outcome: JumpOutcome, until_s: float, label: str, colour: str, style: str = "-"
) -> None:
    trace = outcome.trace
    shown = (trace.time_s > -until_s / 8) & (trace.time_s <= until_s)
    time_ms, change_pu = _thinned(1000 * trace.time_s[shown], trace.change_pu[shown])
    axes.plot(time_ms, change_pu, style, color=colour, label=label, lw=1.2)


def _mark_limits(axes: Axes, outcome: JumpOutcome, until_s: float) -> None:
    for criterion in outcome.criteria:
        if criterion.name == "peak_pu" and criterion.minimum:
            reach_ms = 1000 * min(until_s, outcome.trace.peak_within_s)
            axes.hlines(criterion.minimum, 0, reach_ms, RED, "dashed", label="Least peak", lw=1)
        elif criterion.name == "rise_s" and criterion.maximum:
            axes.axvline(1000 * criterion.maximum, color=RED, ls=":", lw=1.2, label="Longest rise")
        elif criterion.name == "hold_s" and criterion.minimum:
            axes.hlines(0, 0, 1000 * min(until_s, criterion.minimum), RED, label="Stays above", lw=2)


@plot_style()
def step_figure(measured: JumpOutcome | None, predicted: JumpOutcome | None) -> Figure:
    """The first cycles with the limits, beside the whole event."""
    main = measured or predicted
    assert main
    figure = quick_figure(3.3, gap=0.05, foot_in=0.8)
    close, whole = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    close_s = 1.5 * max(main.trace.peak_within_s, *(each.maximum or 0 for each in main.criteria[:2]), 0)
    for axes, until_s in ((close, close_s), (whole, min(main.trace.end_s, main.method.observation_s))):
        if measured:
            _plot_trace(axes, measured, until_s, "Measured", BLUE)
        if predicted:
            _plot_trace(axes, predicted, until_s, "Predicted from the scan", ORANGE, "--")
        _mark_limits(axes, main, until_s)
        axes.set_xlabel("Time from the jump, ms")
    if (rise_s := main.figures["rise_s"].value) < close_s:
        level_pu = np.interp(rise_s, main.trace.time_s, main.trace.change_pu)
        close.plot(1000 * rise_s, level_pu, "o", color="black", ms=5, label="End of the rise")
    close.set(title=f"{main.jump.kind.capitalize()} jump of {main.jump}", ylabel=_label(main))
    figure.legend(*close.get_legend_handles_labels(), loc="lower center", ncols=6)
    return figure


@plot_style()
def window_figure(study: Sequence[JumpOutcome]) -> Figure:
    """The step through each window of the filter, beside the phase currents that it comes from."""
    figure = quick_figure(3.0)
    windows, currents = figure.subplots(1, 2, width_ratios=(3, 2))
    transient = study[0].transient
    until_s = 3.5 * transient.cycle_s
    for index, outcome in enumerate(study):
        window_s = outcome.method.window_s
        label, colour = (f"{1000 * window_s:.3g} ms", f"C{(index - 1) % 6}") if window_s else ("None", GREY)
        _plot_trace(windows, outcome, until_s, label, colour)
    windows.set(title="Through each window", xlabel="Time from the jump, ms", ylabel=_label(study[0]))
    windows.legend(ncols=3, loc="best")
    shown = transient.between(-transient.cycle_s, until_s)
    time_s = transient.time_s[shown]
    phases = three_phases(transient.current_pu[shown] * np.exp(2j * np.pi * transient.grid_hz * time_s))
    currents.plot(*_thinned(1000 * time_s, phases), lw=1)
    currents.set(title="Phase currents, less steady ripple", xlabel="Time from the jump, ms", ylabel="pu")
    return figure


@plot_style()
def waveform_figure(recording: Recording, rating: Rating) -> Figure:
    """The end of a capture: two cycles as sampled, and a second of power."""
    rate_hz, count = recording.sample_rate_hz, len(recording.samples)
    first = max(0, count - round(_LONGEST_S * rate_hz))
    rows = np.asarray(recording.samples[first:count], dtype=float)
    time_s = (first + np.arange(len(rows))) / rate_hz
    figure = quick_figure(2.3, gap=0.25)
    voltage, current, power = figure.subplots(1, 3, width_ratios=(2, 2, 3))
    cycles = slice(round(2 * rate_hz / rating.f0_hz))
    time_ms, samples = _thinned(1000 * (time_s[cycles] - time_s[0]), rows[cycles])
    voltage.plot(time_ms, samples[:, :3], lw=1)
    voltage.set(title="Phase voltages, V", xlabel="ms")
    current.plot(time_ms, samples[:, 3:], lw=1)
    current.set(title="Currents, A", xlabel="ms")
    power_pu = 1.5 * space_vector(rows[:, :3]) * space_vector(rows[:, 3:]).conj() / rating.s_base_va
    for name, values in (("P", power_pu.real), ("Q", power_pu.imag)):
        power.plot(*_thinned(time_s, values), lw=0.6, label=name)
    power.set(title="Power, pu", xlabel="s")
    power.legend(ncols=2, loc="best")
    return figure
