"""The pictures that `inspect` draws of a file."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from harness.files.scans import AdmittanceScan
from harness.files.summary import Summary
from harness.reports.page import WIDTH_IN, literal, plain_log_ticks, plot_style

MOST_PANELS = 12
_TRACES_IN_A_PANEL = 4
_OPENING_S = 0.06


def _panels(summary: Summary) -> list[list[int]]:
    """The voltages, the currents, then the other channels by unit."""
    groups: dict[tuple[int, str], list[int]] = defaultdict(list)
    for index, channel in enumerate(summary.channels):
        groups["vi-".index((channel.role or "-")[0]), channel.unit].append(index)
    return [
        members[start : start + _TRACES_IN_A_PANEL]
        for _, members in sorted(groups.items(), key=lambda group: group[0][0])
        for start in range(0, len(members), _TRACES_IN_A_PANEL)
    ]


@plot_style()
def waveform_figure(name: str, summaries: Sequence[Summary]) -> Figure:
    """Each panel shows the whole record, and beside it the first cycles."""
    panels = [(summary, members) for summary in summaries for members in _panels(summary)]
    shown = panels[:MOST_PANELS]
    figure = Figure(figsize=(WIDTH_IN * 1.2, 0.6 + 2.0 * len(shown)))
    left_out = sum(len(members) for _, members in panels[MOST_PANELS:])
    figure.suptitle(literal(name) + (f" ({left_out} more channels are not drawn)" if left_out else ""))
    axes = figure.subplots(len(shown), 2, squeeze=False, sharey="row", width_ratios=(3, 2))
    for (summary, members), (whole, first) in zip(shown, axes, strict=True):
        outline = summary.outline
        span_s = outline.high[-1, 0] - outline.low[0, 0]
        opening = outline.opening[outline.opening[:, 0] <= outline.low[0, 0] + min(_OPENING_S, span_s / 4)]
        if len(opening) < 20:
            opening = outline.opening[:100]
        for index in members:
            channel, column = summary.channels[index], index + 1
            extremes = np.column_stack([outline.low[:, column], outline.high[:, column]]).ravel()
            whole.plot(np.repeat(outline.low[:, 0], 2), extremes, linewidth=0.7, alpha=0.8)
            role = f" ({channel.role})" if channel.role and channel.role != channel.name.lower() else ""
            first.plot(opening[:, 0], opening[:, column], label=literal(f" {channel.name[:30]}{role}"))
        first.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        whole.set_ylabel(literal(summary.channels[members[0]].unit[:20]))
        for panel in (whole, first):
            panel.set_xlabel("sample" if summary.start_s is None else "time (s)")
            panel.locator_params(axis="x", nbins=5)
    axes[0, 0].set_title("Whole record")
    axes[0, 1].set_title("Its start")
    return figure


@plot_style()
def scan_figure(name: str, scan: AdmittanceScan) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 5.5))
    figure.suptitle(literal(name))
    magnitude, phase = figure.subplots(2, sharex=True)
    entries = scan.admittance_s.reshape(-1, 4).T
    for label, entry, style in zip(
        ("Ydd", "Ydq", "Yqd", "Yqq"), entries, ("-", "-", "--", "--"), strict=True
    ):
        magnitude.loglog(scan.frequency_hz, np.abs(entry), style, label=label)
        phase.semilogx(scan.frequency_hz, np.degrees(np.unwrap(np.angle(entry))), style)
    magnitude.set_ylabel("admittance (S), q leading d")
    magnitude.legend(ncols=4)
    phase.set(xlabel="frequency in the dq frame (Hz)", ylabel="phase (degrees)")
    plain_log_ticks(phase.xaxis)
    return figure
