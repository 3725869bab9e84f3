"""An impedance sweep's and a PLL trial's parts of the report."""

import math

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from analysis.arrays import Floats
from analysis.frequency.response import series_impedance
from harness.assessment.injection import SweepFindings, TrialFindings
from harness.assessment.result import Result
from harness.reports.page import COLOURS, WIDTH_IN, embed, plain_log_ticks, plot_style, render
from harness.reports.time_plots import waveform_figure

ELEMENTS = {"dd": (0, 0), "dq": (0, 1), "qd": (1, 0), "qq": (1, 1)}
_TELEMETRY = {"injection_a": "Injection (A)", "oscillation_v": "Oscillation (V)", "kp": "kp", "ki": "ki"}


@plot_style()
def _impedance_figure(sweep: SweepFindings) -> Figure:
    grid, figure = sweep.grid, Figure(figsize=(WIDTH_IN, 3.4))
    real, imaginary = figure.subplots(1, 2)
    dense_hz = np.geomspace(0.8 * grid.frequency_hz[0], 1.25 * grid.frequency_hz[-1], 60)
    at_f0_ohm = complex(grid.resistance_ohm.value, 2 * math.pi * sweep.f0_hz * grid.inductance_h.value)
    fitted = series_impedance(at_f0_ohm, dense_hz, sweep.f0_hz)
    for axes, part, title in ((real, np.real, "Real part"), (imaginary, np.imag, "Imaginary part")):
        for (name, (row, column)), colour, marker in zip(ELEMENTS.items(), COLOURS, "osDx", strict=False):
            axes.plot(dense_hz, part(fitted[:, row, column]), color=colour, linewidth=0.8)
            measured = part(grid.impedance_ohm[:, row, column])
            axes.plot(grid.frequency_hz, measured, marker, color=colour, fillstyle="none", ms=6, label=name)
        axes.set(xscale="log", title=f"{title} (ohm)", xlabel="Frequency in the dq frame (Hz)")
        plain_log_ticks(axes.xaxis)
    imaginary.legend()
    return figure


@plot_style()
def _telemetry_plot(telemetry: dict[str, Floats]) -> Markup | None:
    if not telemetry:
        return None
    figure = Figure(figsize=(WIDTH_IN, 4.4))
    for axes, (channel, label) in zip(figure.subplots(4, sharex=True), _TELEMETRY.items(), strict=True):
        axes.plot(telemetry["time_s"] - telemetry["time_s"][0], telemetry[channel], linewidth=1)
        axes.set_ylabel(label)
        axes.set_ylim(0, 1.1 * telemetry[channel].max() or 1)
    axes.set_xlabel("Time (s)")
    return embed(figure, "The DSP's telemetry")


def sweep_section(sweep: SweepFindings, result: Result) -> Markup:
    grid = sweep.grid
    page = render(
        "impedance_sweep.html",
        sweep=sweep,
        plot=embed(_impedance_figure(sweep), "The grid's dq impedance"),
        telemetry=_telemetry_plot(sweep.telemetry),
        elements=list(ELEMENTS),
        tones=zip(
            grid.frequency_hz, grid.impedance_ohm.reshape(-1, 4), grid.sigma_ohm.max(axis=(1, 2)), strict=True
        ),
    )
    return Markup(page)


def trial_section(trial: TrialFindings, result: Result) -> Markup:
    waveforms = embed(waveform_figure(trial.recordings[-1], result.rating), "Waveforms")
    return Markup(
        render("pll_trial.html", trial=trial, waveforms=waveforms, telemetry=_telemetry_plot(trial.telemetry))
    )
