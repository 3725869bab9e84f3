"""The figures of a modal study."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.sparse.csgraph import shortest_path

from analysis.arrays import Complexes, Floats
from analysis.stability.modes import POOR_DAMPING, Mode
from analysis.stability.power_flow import Case
from analysis.stability.sweep import Region, RootLocus
from analysis.stability.time_response import TimeResponse
from controllers.linear.network import Network
from harness.reports.page import BLUE, GREEN, GREY, ORANGE, RED, WIDTH_IN, literal, plain_log_ticks

_PLANE = {"xlabel": "Real part, 1/s", "ylabel": "Frequency, Hz"}
_LABELLED_BUSES = 120


def _damping_lines(ax: Axes) -> None:
    """Shades what is unstable, and draws the line of 10 % damping."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    hz = np.r_[0, np.geomspace(top / 1e4, top, 100)]
    ax.axvspan(0, max(right, 0), color=RED, alpha=0.08, linewidth=0)
    ax.plot(-2 * np.pi * hz * math.tan(math.asin(POOR_DAMPING)), hz, "--", color=GREY, linewidth=0.8)
    ax.set(xlim=(left, right), ylim=(bottom, top), **_PLANE)


def _zoom(ax: Axes, around: complex) -> None:
    size = max(abs(around), 5.0)
    right = max(0.25 * size, 1.5 * around.real)
    ax.set(xlim=(min(-size, 1.5 * around.real), right), ylim=(-0.01 * size, 2 * size / (2 * np.pi)))


def eigenvalues(modes: Sequence[Mode], focus: Mode) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 3.8))
    whole, near = figure.subplots(1, 2)
    colours = [RED if not mode.decays else ORANGE if mode.poorly_damped else BLUE for mode in modes]
    real, hz = np.array([(mode.eigenvalue.real, mode.frequency_hz) for mode in modes]).T
    for ax in whole, near:
        ax.scatter(real, hz, c=colours, marker="x", s=22, linewidths=1.2)
        ax.plot(
            focus.eigenvalue.real, focus.frequency_hz, "o", color="black", fillstyle="none", markersize=11
        )
    whole.set_xscale("symlog", linthresh=10)
    whole.set_yscale("symlog", linthresh=1)
    whole.set(
        title="All modes",
        xlim=(min(2 * real.min(), -10), max(10, 2 * real.max())),
        ylim=(-0.2, max(10, 2 * hz.max())),
    )
    near.set_title("Around the circled mode")
    _zoom(near, focus.eigenvalue)
    for ax in whole, near:
        _damping_lines(ax)
    return figure


def causes(shares: Mapping[str, float], levers: Sequence[tuple[str, complex]]) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 3.2))
    taking_part, moving = figure.subplots(1, 2)
    largest = sorted(shares, key=lambda name: -shares[name])[:15]
    taking_part.barh([literal(name) for name in largest], [shares[name] for name in largest], color=BLUE)
    taking_part.set(title="Participation", xlabel="Share")
    shifts = [shift.real for _, shift in levers]
    moving.barh(
        [literal(name) for name, _ in levers], shifts, color=[RED if s > 0 else GREEN for s in shifts]
    )
    moving.set(title="Sensitivity", xlabel="Shift of the real part for 1 % more, 1/s")
    moving.locator_params(axis="x", nbins=5)
    for ax in taking_part, moving:
        ax.invert_yaxis()
    return figure


def transient(response: TimeResponse) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 3))
    traces = ("Terminal voltage", response.v_pu), ("Active power", response.p_pu)
    for ax, (title, trace) in zip(figure.subplots(1, 2), traces, strict=True):
        ax.plot(response.time_s, trace.round(6))
        ax.set(title=title, xlabel="Time since the step, s", ylabel="pu")
    return figure


def _is_logarithmic(values: Floats) -> bool:
    return bool(values[0] > 0 and values[-1] - values[-2] > 2 * (values[1] - values[0]))


def root_locus(locus: RootLocus) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 4))
    plane, growth = figure.subplots(1, 2)
    tracks, name = locus.eigenvalues, literal(locus.parameter)
    rightmost = np.array(
        [max(row[np.isfinite(row)], key=lambda v: v.real, default=np.nan) for row in tracks], complex
    )
    crossings = [critical.mode.eigenvalue for critical in locus.critical if critical.mode]
    _zoom(plane, max(crossings or np.nan_to_num(rightmost).tolist(), key=abs))
    plane.plot(tracks.real, tracks.imag / (2 * np.pi), color=GREY, linewidth=0.5, rasterized=True)
    colour = np.broadcast_to(locus.values[:, None], tracks.shape)
    scale = "log" if _is_logarithmic(locus.values) else "linear"
    dots = plane.scatter(
        tracks.real, tracks.imag / (2 * np.pi), c=colour, s=9, norm=scale, zorder=3, rasterized=True
    )
    figure.colorbar(dots, label=name)
    plane.set_title("Root locus")
    _damping_lines(plane)
    growth.plot(locus.values, rightmost.real)
    growth.axhline(0, color="black", linewidth=0.6)
    for critical in locus.critical:
        growth.axvline(
            critical.value, color=RED, linestyle="--", linewidth=0.9, label=f"{critical.value:.4g}"
        )
    if locus.critical:
        growth.legend(title="Critical", frameon=True)
    growth.set(title="The rightmost mode", xlabel=name, ylabel=_PLANE["xlabel"], xscale=scale)
    if scale == "log":
        plain_log_ticks(growth.xaxis)
    return figure


def region(found: Region) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, 4))
    verdicts, frequencies = figure.subplots(1, 2, sharex=True, sharey=True)
    kinds = {"stable": "#a6dcc6", "unstable": "#e5908c", "no operating point": "#d0d5dd"}
    kind = np.where(np.isnan(found.rightmost), 2, ~found.stable)
    grid = found.x_values, found.y_values
    verdicts.pcolormesh(
        *grid, kind, cmap=ListedColormap(list(kinds.values())), vmin=0, vmax=2, rasterized=True
    )
    handles = [Patch(color=colour, label=label) for label, colour in kinds.items()]
    figure.legend(handles=handles, loc="outside lower left", ncols=3)
    hz = np.where(kind == 1, abs(found.rightmost.imag) / (2 * np.pi), np.nan)
    figure.colorbar(frequencies.pcolormesh(*grid, hz, rasterized=True), label="Hz")
    verdicts.set(
        title="Stability region", xlabel=literal(found.x_parameter), ylabel=literal(found.y_parameter)
    )
    frequencies.set(title="Frequency of the growing mode", xlabel=literal(found.x_parameter))
    verdicts.locator_params(axis="x", nbins=6)
    for values, set_scale, axis in (
        (grid[0], verdicts.set_xscale, verdicts.xaxis),
        (grid[1], verdicts.set_yscale, verdicts.yaxis),
    ):
        if _is_logarithmic(values):
            set_scale("log")
            plain_log_ticks(axis)
    return figure


def _layout(case: Case) -> Complexes:
    """Places the buses so that distances on the page follow the number of branches between them."""
    hops = shortest_path(abs(case.admittance()) > 0, directed=False, unweighted=True)
    centring = np.eye(len(hops)) - 1 / len(hops)
    spread, directions = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    places: Complexes = (directions * np.sqrt(abs(spread)))[:, -2:] @ np.array([1j, 1])[-len(hops) :]
    places = places + 0.01 * np.exp(1j * np.arange(len(hops)))
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    for _ in range(200):
        apart = places[:, None] - places
        pulled = (weights * (places + hops * apart / (abs(apart) + 1e-12))).sum(axis=1)
        places = (places + pulled / (weights.sum(axis=1) + 1e-12)) / 2
    return np.asarray(places, dtype=np.complex128)


def network_map(network: Network, swing: Mapping[int, float]) -> Figure:
    case = network.flow.case
    places, index = _layout(case), case.index
    xy = np.column_stack([places.real, places.imag])
    figure = Figure(figsize=(WIDTH_IN, 6 if len(places) > 12 else 3.2))
    ax = figure.subplots()
    segments = [xy[[index[branch.start], index[branch.end]]] for branch in case.branches]
    ax.add_collection(LineCollection(segments, colors="#98a2b3", linewidths=1, zorder=1))
    heat, labelled = np.array(list(swing.values())), len(places) <= _LABELLED_BUSES
    inverter = np.isin(list(index), [unit.bus for unit in network.inverters])
    least = min(heat.min(), 0.95)
    size = min(280, 14000 / len(places))
    for chosen, marker in (~inverter, "o"), (inverter, "s"):
        style: dict[str, Any] = {
            "cmap": "YlOrRd",
            "vmin": least,
            "vmax": 1,
            "edgecolors": GREY,
            "linewidths": 0.6,
        }
        dots = ax.scatter(xy[chosen, 0], xy[chosen, 1], c=heat[chosen], s=size, marker=marker, **style)
    for number, (x, y), level in zip(index, xy, heat, strict=True) if labelled else ():
        colour = "white" if level > least + 0.6 * (1 - least) else "black"
        ax.text(x, y, str(number), ha="center", va="center", fontsize=size**0.5 / 2.1, color=colour)
    figure.colorbar(dots, label="Voltage swing, as a share of the largest", shrink=0.8)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.08)
    ax.set_axis_off()
    return figure
