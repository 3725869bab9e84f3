"""The frequency, voltage and power through an event, whether or not the grid stays at its rated frequency.

Each is a mean over a triangle two cycles wide: two one-cycle means in a row. One mean alone lets harmonics
and unbalance through once the frequency has moved. Since all share one window, a linear law between
frequency and power holds between the means too.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording, deskewed

POINTS_PER_CYCLE = 2
# The window's standard deviation: two means of a cycle, and one from point to point.
WINDOW_CYCLES = math.sqrt((2 + POINTS_PER_CYCLE**-2) / 12)
_PARTS = 8  # of a cycle
_BLOCK_PARTS = 512
_SPARE_ROWS = 4
_FEWEST_CYCLES = 8
_DEAD_PU = 1e-3


@dataclass(frozen=True, eq=False)
class FrequencyTrace:
    """Time counts from the recording's first sample, and is that of each window's middle."""

    f0_hz: float
    time_s: Floats
    frequency_hz: Floats
    # The positive sequence's magnitude.
    voltage_pu: Floats
    # P + jQ.
    power_pu: Complexes
    # The square of all that the current holds besides its positive sequence.
    distortion_squared: Floats
    # Whether any sample was at a channel's full scale.
    clipped: np.ndarray

    @classmethod
    def of(cls, recording: Recording, rating: Rating) -> Self:
        f0_hz = rating.f0_hz
        parts, clipped = _part_means(recording, rating)
        cycle = np.full(_PARTS, 1 / _PARTS)
        window, stride = np.convolve(cycle, cycle), _PARTS // POINTS_PER_CYCLE
        voltage, current, power, squared = (np.convolve(each, window, "valid")[::stride] for each in parts.T)
        step_s = 1 / (POINTS_PER_CYCLE * f0_hz)
        slip_hz = np.angle(voltage[1:] * voltage[:-1].conj()) / (2 * np.pi * step_s)
        # What the window takes off a vector that turns in the rated frame.
        gain = np.sinc(slip_hz / f0_hz) ** 2 / np.sinc(slip_hz / (_PARTS * f0_hz))
        first_s = len(window) / (2 * _PARTS * f0_hz) + step_s / 2
        return cls(
            f0_hz,
            first_s + step_s * np.arange(len(slip_hz)),
            f0_hz + slip_hz,
            _between(abs(voltage)) / gain,
            _between(power),
            _between(squared.real) - _between(abs(current) ** 2) / gain**2,
            clipped,
        )

    @property
    def step_s(self) -> float:
        return 1 / (POINTS_PER_CYCLE * self.f0_hz)

    @property
    def current_pu(self) -> Floats:
        return abs(self._admittance_pu) * self.voltage_pu

    def during(self, start_s: float, stop_s: float) -> slice:
        """The points whose windows lie wholly within this time."""
        reach_s = 1 / self.f0_hz + self.step_s / 2
        return slice(*np.searchsorted(self.time_s, [start_s + reach_s, stop_s - reach_s]))

    def shift_hz(self, impedance_pu: complex) -> Floats:
        """The recorded frequency, less that of a source behind this impedance."""
        impedance = impedance_pu.real + 1j * impedance_pu.imag * self.frequency_hz / self.f0_hz
        source = 1 - impedance * self._admittance_pu
        turn_hz: Floats = np.gradient(np.unwrap(np.angle(source)), self.step_s) / (2 * np.pi)
        return -turn_hz

    @cached_property
    def shift_hz_per_pu(self) -> Floats:
        """`shift_hz` for each per unit of a small reactance."""
        shift: Floats = np.gradient(self._admittance_pu.real, self.step_s) / (2 * np.pi)
        return shift

    def bend_hz(self, reactance_pu: float, resistance_pu: float | None) -> Floats:
        """How fast the angle across a device's own impedance turns, less its share X P.

        With a resistance it is an inductor, and the angle is that of e / v for e = v + R i + L di/dt. With
        None it is a phasor model, whose angle is asin(X P / V).
        """
        if resistance_pu is None:
            angle_rad = np.arcsin((reactance_pu * self._admittance_pu.real * self.voltage_pu).clip(-1, 1))
        else:
            angle_rad = np.angle(
                1 + resistance_pu * self._admittance_pu + reactance_pu * self._current_slope_pu
            )
        bend_rad = angle_rad - reactance_pu * self.power_pu.real
        bend_hz: Floats = np.gradient(bend_rad, self.step_s) / (2 * np.pi)
        return bend_hz

    @cached_property
    def _current_slope_pu(self) -> Complexes:
        """di/dt over w0 v."""
        voltage_pu = np.maximum(self.voltage_pu, _DEAD_PU)
        change = np.gradient(self._admittance_pu * voltage_pu, self.step_s) / (2 * np.pi * voltage_pu)
        slope_pu: Complexes = (change + 1j * self.frequency_hz * self._admittance_pu) / self.f0_hz
        return slope_pu

    @cached_property
    def _admittance_pu(self) -> Complexes:
        """i / v."""
        admittance: Complexes = self.power_pu.conj() / np.maximum(self.voltage_pu, _DEAD_PU) ** 2
        return admittance


def _between(values: np.ndarray) -> np.ndarray:
    means: np.ndarray = (values[1:] + values[:-1]) / 2
    return means


def _part_means(recording: Recording, rating: Rating) -> tuple[Complexes, np.ndarray]:
    """Of v and i in the rated frame, of v conj(i) and of |i|^2, over each eighth of a cycle."""
    part_rows = recording.sample_rate_hz / (_PARTS * rating.f0_hz)
    count = int((len(recording.samples) - 0.5) / part_rows)
    if count < _FEWEST_CYCLES * _PARTS:
        raise InputError(f"{recording.name}: it is shorter than {_FEWEST_CYCLES} cycles")
    full_scale = np.array(recording.full_scale or np.inf)
    means, clipped = [], np.zeros(6, bool)
    for first in range(0, count, _BLOCK_PARTS):
        edges = part_rows * np.arange(first, min(first + _BLOCK_PARTS, count) + 1)
        start = max(0, int(edges[0]) - _SPARE_ROWS)
        samples = deskewed(recording, slice(start, int(edges[-1]) + _SPARE_ROWS))
        if not np.isfinite(samples).all():
            raise InputError(f"{recording.name}: some samples are not numbers")
        clipped |= (abs(samples) >= 0.999 * full_scale).any(axis=0)
        rows = start + np.arange(len(samples))
        frame = np.exp(-2j * np.pi / (_PARTS * part_rows) * rows)
        voltage = space_vector(samples[:, :3]) * frame / rating.peak_voltage_v
        current = space_vector(samples[:, 3:]) * frame / rating.peak_current_a
        signals = voltage, current, voltage * current.conj(), abs(current) ** 2
        # A sample stands for the time from half a step before it to half a step after.
        sums = [np.interp(edges, rows + 0.5, np.cumsum(each)) for each in signals]
        if first == 0:
            for total, each in zip(sums, signals, strict=True):
                total[0] = each[0] / 2
        means.append(np.diff(sums).T / part_rows)
    return np.concatenate(means), clipped
