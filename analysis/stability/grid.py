"""The grids that a device can be put on: a line, or a measured one."""

import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stability.admittance import Admittance

Mask = NDArray[np.bool_]
QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])
# Relative distances from a series capacitor's pole at which the loci are sampled.
_APPROACH = np.geomspace(1e-6, 0.1, 21)


class Grid(Protocol):
    @property
    def scan(self) -> Admittance | None:
        """The measurement behind it, if there is one."""

    @property
    def landmarks_hz(self) -> Floats:
        """Frequencies that a sampling of the loci must include."""

    def impedance(self, frequency_hz: Floats) -> Complexes:
        """Shape (estimates, frequencies, 2, 2). Any estimates after the first are its rivals."""

    def near_pole(self, frequency_hz: Floats) -> Mask:
        """Where the impedance may have a pole on the imaginary axis."""


@dataclass(frozen=True)
class LineGrid:
    """A source behind R + jX, per unit. SCR and X/R are those of the line without its series capacitor."""

    f0_hz: float
    scr: float
    x_over_r: float = 6.0
    compensation: float = 0.0
    scan = None

    def __post_init__(self) -> None:
        if not self.scr > 0:
            raise InputError(f"scr must be above zero, not {self.scr:g}")
        if not self.x_over_r >= 0:
            raise InputError(f"x_over_r must not be negative, and is {self.x_over_r:g}")
        _check_compensation(self.compensation)

    @property
    def series_pu(self) -> complex:
        angle_rad = math.atan(self.x_over_r)
        return complex(math.cos(angle_rad), math.sin(angle_rad)) / self.scr

    @property
    def capacitor_pu(self) -> float:
        return self.compensation * self.series_pu.imag

    @property
    def fundamental_pu(self) -> complex:
        return self.series_pu - 1j * self.capacitor_pu

    @property
    def landmarks_hz(self) -> Floats:
        return _around(self.f0_hz) if self.capacitor_pu else np.empty(0)

    def impedance(self, frequency_hz: Floats) -> Complexes:
        s = 1j * frequency_hz[:, None, None] / self.f0_hz
        line = self.series_pu.real * np.eye(2) + self.series_pu.imag * (s * np.eye(2) + QUARTER_TURN)
        total: Complexes = line + self.capacitor_pu * _unit_capacitor(frequency_hz, self.f0_hz)
        return total[None]

    def near_pole(self, frequency_hz: Floats) -> Mask:
        return _beside(frequency_hz, self.f0_hz) & (self.capacitor_pu > 0)


@dataclass(frozen=True)
class Adjusted:
    """Another grid's impedance times `scale`, in series with a capacitor of this reactance at `f0_hz`."""

    grid: Grid
    scale: float = 1.0
    capacitor: float = 0.0
    f0_hz: float = 0.0

    @property
    def scan(self) -> Admittance | None:
        return self.grid.scan

    @property
    def landmarks_hz(self) -> Floats:
        return np.append(self.grid.landmarks_hz, _around(self.f0_hz) if self.capacitor else [])

    def compensated(self, share: float, f0_hz: float) -> Self:
        _check_compensation(share)
        reactance = fundamental(self.grid).imag * self.scale
        if reactance <= 0:
            raise InputError("the grid is not inductive, so it cannot be compensated")
        return replace(self, capacitor=share * reactance, f0_hz=f0_hz)

    def impedance(self, frequency_hz: Floats) -> Complexes:
        scaled = self.scale * self.grid.impedance(frequency_hz)
        return (
            scaled + self.capacitor * _unit_capacitor(frequency_hz, self.f0_hz) if self.capacitor else scaled
        )

    def near_pole(self, frequency_hz: Floats) -> Mask:
        return self.grid.near_pole(frequency_hz) | (_beside(frequency_hz, self.f0_hz) & (self.capacitor > 0))


class MeasuredGrid:
    """Interpolated as an impedance, but as an admittance beside the peaks of a passive impedance."""

    def __init__(self, scan: Admittance) -> None:
        # A tone right on a series capacitor's pole has no impedance.
        kept = np.linalg.cond(scan.values) < 1e9
        if kept.mean() < 0.5:
            raise InputError(
                f"{scan.name}: the admittance is singular, so it cannot be a grid's: check the file"
            )
        # Its noise is judged by the misfit, which serves the impedance as well.
        self.scan = replace(
            scan, frequency_hz=scan.frequency_hz[kept], values=scan.values[kept], covariance=None
        )
        self._impedance = replace(self.scan, values=np.linalg.inv(self.scan.values).astype(complex))
        tones_hz = self.scan.frequency_hz
        self.landmarks_hz = np.r_[tones_hz, self._impedance.interpolant.landmarks_hz]
        across = np.linspace(tones_hz[:-1], tones_hz[1:], 14, axis=1)
        size = abs(np.linalg.det(self._impedance.interpolant.at(across.ravel()))).reshape(across.shape)
        # A peak at a tone marks the gaps on both sides of it; one between two tones marks their gap.
        at_tone = np.r_[False, (size[1:, 0] >= size[:-1, 0]) & (size[1:, 0] >= size[1:, -1]), False]
        peak = at_tone[:-1] | at_tone[1:] | (size.max(axis=1) > 1.01 * size[:, [0, -1]].max(axis=1))
        passive = self.scan.passivity > -0.05
        # One flag for each gap below a tone, and one for above the last.
        self._near_pole: Mask = np.r_[False, peak & passive[:-1] & passive[1:], False]

    @property
    def f0_hz(self) -> float | None:
        """The rated frequency, which shows only in a plain R-L grid: there X_dd / X_qd = f / f0."""
        (dd, dq), (qd, qq) = np.linalg.inv(self.scan.values).transpose(1, 2, 0)
        if ((dd + qq).imag <= 0).any():
            return None
        low, middle, high = np.percentile(
            self.scan.frequency_hz * (qd - dq).real / (dd + qq).imag, [10, 50, 90]
        )
        return float(f"{middle:.3g}") if high - low < 0.01 * middle else None

    def impedance(self, frequency_hz: Floats) -> Complexes:
        values, near = self._impedance.at(frequency_hz), self.near_pole(frequency_hz)
        if near.any():
            values[:, near] = np.linalg.inv(self.scan.at(frequency_hz[near] * (1 + 1e-9)))
        return values

    def near_pole(self, frequency_hz: Floats) -> Mask:
        return self._near_pole[np.searchsorted(self.scan.frequency_hz, frequency_hz)]


def fundamental(grid: Grid) -> complex:
    """R + jX at the rated frequency, which is 0 Hz in the dq frame."""
    (dd, dq), (qd, qq) = grid.impedance(np.zeros(1))[0, 0].real
    return complex(dd + qq, qd - dq) / 2


def _check_compensation(share: float) -> None:
    if not 0 <= share < 1:
        raise InputError(f"compensation is a share of the reactance, from 0 to under 1, not {share:g}")


def _unit_capacitor(frequency_hz: Floats, f0_hz: float) -> Complexes:
    ratio = frequency_hz[:, None, None] / f0_hz
    s = 1j * np.where(abs(ratio - 1) < 1e-8, 1 + 1e-8, ratio)
    impedance: Complexes = (s * np.eye(2) - QUARTER_TURN) / (s**2 + 1)
    return impedance


def _around(f0_hz: float) -> Floats:
    return f0_hz * np.concatenate([1 - _APPROACH, 1 + _APPROACH])


def _beside(frequency_hz: Floats, f0_hz: float) -> Mask:
    return np.abs(frequency_hz - f0_hz) <= float(_APPROACH[0]) * f0_hz
