"""Plots of raw captures and logs, which several kinds show."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording
from sequences.section import Curve, Panel, Plot

_END_S = 1.0
_MOST_BINS = 1500
_READ_ROWS = 200_000
_TELEMETRY = {"injection_a": "Injection, A", "oscillation_v": "Oscillation, V", "kp": "kp", "ki": "ki"}


def _with_power(rows: Floats, rating: Rating) -> Floats:
    """The six channels, then P and Q in per unit."""
    power_pu = 1.5 * space_vector(rows[:, :3]) * space_vector(rows[:, 3:]).conj() / rating.s_base_va
    return np.column_stack([rows, power_pu.real, power_pu.imag])


def _curves(names: Sequence[str], x: Floats, columns: Floats) -> list[Curve]:
    return [Curve(name, x, column, line="thin") for name, column in zip(names, columns.T, strict=True)]


def end_of_capture(recording: Recording, rating: Rating) -> Plot:
    """Two cycles as sampled, and a second of power."""
    rate_hz, count = recording.sample_rate_hz, len(recording.samples)
    first = max(0, count - round(_END_S * rate_hz))
    values = _with_power(np.asarray(recording.samples[first:count], dtype=float), rating)
    time_s = (first + np.arange(len(values))) / rate_hz
    cycles = values[: round(2 * rate_hz / rating.f0_hz)]
    time_ms, unnamed = 1000 * np.arange(len(cycles)) / rate_hz, [""] * 3
    panels = [
        Panel("ms", "", _curves(unnamed, time_ms, cycles[:, :3]), title="Phase voltages, V"),
        Panel("ms", "", _curves(unnamed, time_ms, cycles[:, 3:6]), title="Currents, A"),
        Panel("s", "", _curves(unnamed[:2], time_s, values[:, 6:]), title="P (blue) and Q, pu", width=1.5),
    ]
    return Plot(f"The end of the capture {recording.name}, as sampled.", panels, columns=3)


def _outline(recording: Recording, rating: Rating) -> tuple[Floats, Floats]:
    """Each bin gives its lowest and its highest, so that no peak is lost. The capture stays on disk."""
    count = len(recording.samples)
    bin_rows = math.ceil(count / _MOST_BINS)
    read_rows = bin_rows * math.ceil(_READ_ROWS / bin_rows)
    extremes = []
    for first in range(0, count, read_rows):
        values = _with_power(np.asarray(recording.samples[first : first + read_rows]), rating)
        starts = np.arange(0, len(values), bin_rows)
        extremes.append(
            np.stack([each.reduceat(values, starts) for each in (np.minimum, np.maximum)], axis=1)
        )
    time_s = np.repeat(np.arange(0, count, bin_rows), 2) / recording.sample_rate_hz
    return time_s, np.concatenate(extremes).reshape(len(time_s), -1)


def whole_capture(recording: Recording, rating: Rating) -> Plot:
    time_s, values = _outline(recording, rating)
    x_label = "Time from the capture's start, s"
    panels = [
        Panel(x_label, "Voltage, V", _curves("abc", time_s, values[:, :3])),
        Panel(x_label, "Current, A", _curves("abc", time_s, values[:, 3:6])),
        Panel(x_label, "Power, pu", _curves("PQ", time_s, values[:, 6:])),
    ]
    return Plot(f"The whole of the capture {recording.name}.", panels)


def telemetry(logs: Sequence[Mapping[str, Floats]]) -> list[Plot]:
    """No plot if the DSP reported nothing."""
    return [
        Plot(
            "The PLL, as the DSP reported it. No verdict uses this.",
            [
                Panel("Time, s", label, [Curve("", log["time_s"] - log["time_s"][0], log[name])], height=0.8)
                for name, label in _TELEMETRY.items()
            ],
        )
        for log in logs
        if len(log.get("time_s", ()))
    ]
