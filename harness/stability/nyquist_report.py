"""The report of a Nyquist study."""

from datetime import date

import numpy as np
from matplotlib.figure import Figure

from analysis.stability.margins import loci, non_passive_bands
from harness.reports.page import BLUE, GREY, ORANGE, RED, WIDTH_IN, embed, plain_log_ticks, plot_style, render
from harness.stability.nyquist_facts import facts
from harness.stability.nyquist_study import NyquistStudy

_COLOURS = BLUE, ORANGE


@plot_style()
def render_nyquist(study: NyquistStudy) -> str:
    return render(
        "nyquist.html",
        title=f"{study.device_title}: stability on a grid",
        virtual=study.virtual,
        study=study,
        facts=[*_origin(study), *facts(study)],
        assumptions=study.assumptions,
        loci=embed(_loci(study), "The loop's eigenvalues in the complex plane"),
        curves=embed(_curves(study), "Loop gain, distance from -1 and passivity against frequency"),
    )


def _origin(study: NyquistStudy) -> list[tuple[str, str]]:
    def listed(texts: list[str]) -> str:
        return ", ".join(dict.fromkeys(filter(None, texts))) or "not given"

    records = [origin.record for origin in study.origins]
    return [
        ("Data", study.device.name),
        ("Serial number", listed([record.stated("serial_number") for record in records])),
        ("Firmware", listed([record.stated("firmware") for record in records])),
        ("Scanned", listed([origin.started.replace("T", " ") for origin in study.origins])),
        ("Studied", date.today().isoformat()),
    ]


def _loci(study: NyquistStudy) -> Figure:
    curves, hz, nearest = loci(study.result), study.result.frequency_hz, study.margins.between_tones
    row = np.searchsorted(hz, nearest.frequency_hz)
    point = min(curves[row], key=lambda value: abs(1 + value))
    # No line is drawn across a pole.
    leaps = np.vstack([[False, False], ((curves[1:] * curves[:-1].conj()).real < 0) & (abs(curves[1:]) > 10)])
    curves[leaps] = np.nan
    figure = Figure(figsize=(WIDTH_IN, 4.4))
    wide = float(np.clip(1.15 * np.nanmax(abs(curves)), 1.3, 8))
    views = ("The loci", 0, wide), ("Around \N{MINUS SIGN}1", -1, max(0.05, 2.5 * nearest.value))
    for ax, (title, centre, reach) in zip(figure.subplots(1, 2), views, strict=True):
        circle = np.exp(2j * np.pi * np.linspace(0, 1, 400))
        ax.plot(circle.real, circle.imag, color=GREY, linewidth=0.6, linestyle=":")
        for curve, colour in zip(curves.T, _COLOURS, strict=True):
            ax.plot(curve.real, -curve.imag, color=colour, linewidth=0.7, linestyle="--", alpha=0.5)
            ax.plot(curve.real, curve.imag, color=colour)
            inside = np.flatnonzero((abs(curve[:-1] - centre) < 0.9 * reach) & np.isfinite(curve[1:]))
            path = np.cumsum(abs(np.diff(curve)[inside]).clip(max=reach / 5))
            for k in inside[np.searchsorted(path, path[-1:] * [0.25, 0.5, 0.75])] if len(inside) else []:
                arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
                ax.annotate(
                    "",
                    (curve[k + 1].real, curve[k + 1].imag),
                    (curve[k].real, curve[k].imag),
                    arrowprops=arrow,
                )
        ax.plot(-1, 0, "+", color=RED, markersize=11, markeredgewidth=1.8)
        ax.plot(
            point.real, point.imag, "o", color="black", label=f"nearest, at {nearest.frequency_hz:.4g} Hz"
        )
        ax.set(title=title, xlabel="Real", ylabel="Imaginary", aspect="equal")
        ax.set(xlim=(centre - reach, centre + reach), ylim=(-reach, reach))
    ax.legend(loc="upper left")
    return figure


def _curves(study: NyquistStudy) -> Figure:
    device = study.device
    shown = study.result.frequency_hz >= device.frequency_hz[0]
    hz, curves = study.result.frequency_hz[shown], loci(study.result)[shown]
    figure = Figure(figsize=(WIDTH_IN, 6))
    gain, distance, passivity = figure.subplots(3, 1, sharex=True)
    for curve, colour in zip(curves.T, _COLOURS, strict=True):
        gain.semilogx(hz, 20 * np.log10(abs(curve).clip(1e-3, 100)), color=colour)
        distance.loglog(hz, abs(1 + curve).clip(max=100), color=colour)
    gain.set(title="Loop gain", ylabel="dB")
    distance.set(title="Distance from \N{MINUS SIGN}1")
    passivity.plot(device.frequency_hz, device.passivity, ".-", color=GREY)
    passivity.set(title="The device's passivity", xlabel="Frequency in the dq frame, Hz", ylim=(-1.05, 1.05))
    for low_hz, high_hz in non_passive_bands(device):
        passivity.axvspan(low_hz, high_hz, color=RED, alpha=0.12, linewidth=0)
    for ax in gain, passivity:
        ax.axhline(0, color="black", linewidth=0.6)
    for axis in passivity.xaxis, distance.yaxis:
        plain_log_ticks(axis)
    return figure
