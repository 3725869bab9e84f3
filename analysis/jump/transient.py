"""Voltage and current around a jump of the source, and the causal filter that they are read through."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from analysis.arrays import Complexes, Floats
from analysis.frequency.response import OperatingPoint
from analysis.judging.jump_limits import Element
from analysis.signals.phase_sum import PhaseSums

Kind = Literal["phase", "magnitude"]
KINDS: dict[Element, Kind] = {"P/theta": "phase", "Q/V": "magnitude"}


@dataclass(frozen=True)
class Jump:
    element: Element
    size: float  # degrees for P/theta, per cent for Q/V

    def __str__(self) -> str:
        return f"{self.size:+.3g} {'degrees' if self.element == 'P/theta' else '%'}"

    @classmethod
    def from_ratio(cls, ratio: complex) -> Self:
        """The larger part of a change from one voltage phasor to another."""
        if abs(cmath.phase(ratio)) >= abs(abs(ratio) - 1):
            return cls("P/theta", math.degrees(cmath.phase(ratio)))
        return cls("Q/V", 100 * (abs(ratio) - 1))

    @property
    def kind(self) -> Kind:
        return KINDS[self.element]

    @property
    def size_pu(self) -> float:
        return math.radians(self.size) if self.element == "P/theta" else self.size / 100

    @property
    def ratio(self) -> complex:
        """The source's phasor after the jump, over that before it."""
        return cmath.exp(1j * self.size_pu) if self.element == "P/theta" else 1 + self.size_pu


@dataclass(frozen=True, eq=False)
class Transient:
    """Space vectors in a frame that turns at `grid_hz`. Time is evenly spaced, and zero at the jump."""

    grid_hz: float
    time_s: Floats
    voltage_pu: Complexes
    current_pu: Complexes
    # How far the true instant of the jump may lie from zero.
    timing_s: float = 0.0
    # How much of the harmonics' and unbalance's power may be left after the jump.
    ripple_pu: float = 0.0
    doubts: tuple[str, ...] = ()
    # From the start of the recording.
    jump_at_s: float = 0.0
    repeats: int = 1
    phase_sums: PhaseSums = field(default_factory=PhaseSums)
    # The current's own part of what is left.
    current_ripple_pu: float = 0.0
    # How the jump changed each of the mains' lines, as power. Their sizes are a part of `ripple_pu`.
    line_changes_pu: Complexes | complex = 0j
    # Where switching ripple has spoilt the voltage: how much of it falls on the fundamental. Otherwise None.
    aliased: float | None = None

    @property
    def step_s(self) -> float:
        return float(self.time_s[1] - self.time_s[0])

    @property
    def cycle_s(self) -> float:
        return 1 / self.grid_hz

    def between(self, start_s: float, stop_s: float) -> NDArray[np.bool_]:
        return (self.time_s >= start_s) & (self.time_s < stop_s)

    @property
    def steady(self) -> NDArray[np.bool_]:
        """The samples that are surely before the jump, and whose slopes are too."""
        return self.time_s < -self.timing_s - 1.5 * self.step_s

    def initial(self, values: Complexes) -> complex:
        """The mean of the last cycle before the jump."""
        return complex(values[self.steady][-round(self.cycle_s / self.step_s) :].mean())

    @property
    def operating_point(self) -> OperatingPoint:
        voltage_pu = self.initial(self.voltage_pu)
        power_pu = voltage_pu * self.initial(self.current_pu).conjugate()
        return OperatingPoint(abs(voltage_pu), power_pu.real, power_pu.imag)

    def drop_pu(self, impedance_pu: complex, current_pu: Complexes) -> Complexes:
        """The voltage across a series R-L branch that carries this current."""
        slope = np.gradient(current_pu, self.step_s) / (2 * np.pi * self.grid_hz)
        return impedance_pu * current_pu + impedance_pu.imag * slope

    def towards_device(self, impedance_pu: complex) -> Self:
        """The same event, seen on the device's side of such a branch."""
        return replace(self, voltage_pu=self.voltage_pu + self.drop_pu(impedance_pu, self.current_pu))

    def smoothed(self, window_s: float, loss_share: float) -> Self:
        """By a parabola through each window, which delays nothing and keeps a peak. None spans the jump."""
        size, at_jump = round(window_s / self.step_s) | 1, np.count_nonzero(self.steady)
        if size < 5:
            return self
        after = np.searchsorted(self.time_s, self.timing_s)
        signals = np.column_stack([self.voltage_pu, self.current_pu]).view(np.float64)
        for part in (signals[:at_jump], signals[after:]):
            part[:] = _on_parabolas(part, size)
        # The samples on the edge itself take the nearest smooth value on their own side.
        signals[at_jump:after] = signals[np.where(self.time_s[at_jump:after] < 0, at_jump - 1, after)]
        voltage, current = signals.view(np.complex128).T
        loss_pu = loss_share * float(abs(current - self.initial(current)).max())
        return replace(self, voltage_pu=voltage, current_pu=current, ripple_pu=self.ripple_pu + loss_pu)


def _on_parabolas(rows: Floats, size: int) -> Floats:
    """A Savitzky-Golay filter of order 2. scipy.signal has one, and takes half a second to import."""
    powers, half = np.vander(np.linspace(-1, 1, size), 3), size // 2
    fit = np.linalg.pinv(powers)
    middle = np.column_stack([np.convolve(column, powers[half] @ fit, "valid") for column in rows.T])
    return np.vstack([powers[:half] @ (fit @ rows[:size]), middle, powers[-half:] @ (fit @ rows[-size:])])


def averaged(transients: Sequence[Transient]) -> Transient:
    """The mean of repeats of one jump, over the time that all of them cover."""
    first = transients[0]
    start_s, stop_s = max(each.time_s[0] for each in transients), min(each.time_s[-1] for each in transients)
    time_s = first.time_s[(first.time_s >= start_s) & (first.time_s <= stop_s)]
    # A line's change averages as the samples do, so its noise shrinks. Other bounds average as sizes.
    line_changes_pu = np.array([each.line_changes_pu for each in transients]).mean(axis=0)
    other_ripples_pu = [each.ripple_pu - np.abs(each.line_changes_pu).sum() for each in transients]
    return replace(
        first,
        time_s=time_s,
        voltage_pu=np.mean([np.interp(time_s, each.time_s, each.voltage_pu) for each in transients], axis=0),
        current_pu=np.mean([np.interp(time_s, each.time_s, each.current_pu) for each in transients], axis=0),
        timing_s=max(each.timing_s for each in transients),
        ripple_pu=float(np.mean(other_ripples_pu) + abs(line_changes_pu).sum()),
        line_changes_pu=line_changes_pu,
        doubts=tuple(dict.fromkeys(doubt for each in transients for doubt in each.doubts)),
        repeats=len(transients),
    )


def moving_average(values: Complexes, samples: float) -> Complexes:
    """The mean of the newest `samples`, which may be a fraction. The first value stands for earlier ones."""
    if samples <= 1:
        return values
    total = np.concatenate([[0], np.cumsum(values - values[0])])
    count = np.arange(len(total))
    return np.asarray(values[0] + (total[1:] - np.interp(count[1:] - samples, count, total)) / samples)
