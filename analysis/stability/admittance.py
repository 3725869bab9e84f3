"""A scanned admittance, and all that it may truly be: between its tones, and behind its sensors."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from analysis import allowances
from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frequency.interpolation import HIDDEN_DAMPING, SIGMAS, Doubt, Interpolant
from analysis.frequency.response import Response, as_matrix
from analysis.signals.recording import SensorTolerances

MIN_TONES = 8
_POINTS_PER_GAP, _POINTS_IN_ALL, _MOST_POINTS, _POINTS_BELOW = 8, 1000, 2000, 40
# A pole whose peak is under this share of the admittance may be an error of the scan.
_VISIBLE = 0.1


@dataclass(frozen=True)
class SensorErrors:
    """Bounds on the error of an admittance's gain, and on the current's lag at f0, which is a delay."""

    gain: float = 0.0
    lag_rad: float = 0.0
    # Where the rated frequency is not known, the lower one gives the longer delay.
    f0_hz: float = 50.0

    @classmethod
    def within(cls, tolerances: SensorTolerances, f0_hz: float) -> Self:
        """For sensors that may all be at their bounds, the same way."""
        gain_percent = tolerances.voltage_gain_percent + tolerances.current_gain_percent
        lag_deg = tolerances.voltage_phase_deg + tolerances.current_phase_deg
        return cls(gain_percent / 100, math.radians(lag_deg), f0_hz)

    @classmethod
    def of(cls, response: Response) -> Self:
        """From its variants, each of which multiplies det Y by exp(2 gain - 2 j lag f / f0)."""
        variants = np.array([each.admittance_pu for each in response.variants]).reshape(-1, 2, 2)
        determinants = np.linalg.det(variants).reshape(-1, len(response.frequency_hz))
        halves = np.log(determinants / np.linalg.det(response.admittance_pu)) / 2
        gain, lag_rad = (
            SIGMAS * float(np.linalg.norm(np.median(part, axis=1)))
            for part in (halves.real, halves.imag * response.f0_hz / response.frequency_hz)
        )
        return cls(gain, lag_rad, response.f0_hz)

    def plus(self, other: "SensorErrors") -> "SensorErrors":
        """Of both together, if they are independent."""
        lag_rad = math.hypot(self.lag_rad, other.lag_rad * self.f0_hz / other.f0_hz)
        return SensorErrors(math.hypot(self.gain, other.gain), lag_rad, self.f0_hz)

    def corners(self, frequency_hz: Floats, values: Complexes) -> Complexes:
        """The values as they are, then with each extreme of gain and lag: (corners, frequencies, 2, 2)."""
        extremes = dict.fromkeys(
            [(0.0, 0.0), *product((-self.gain, self.gain), (-self.lag_rad, self.lag_rad))]
        )
        gain, lag_rad = np.array(list(extremes)).T[:, :, None, None, None]
        delay = np.exp(-1j * lag_rad * frequency_hz[:, None, None] / self.f0_hz)
        turned = np.cos(lag_rad) * values - np.sin(lag_rad) * (as_matrix(1j) @ values)
        corners: Complexes = (1 + gain) * delay * turned
        return corners


@dataclass(frozen=True, eq=False)
class Admittance:
    """dq matrices at rising frequencies, in any unit that device and grid share."""

    name: str
    frequency_hz: Floats
    values: Complexes
    # Of the noise, row by row: (tones, 4, 4). With none, the noise is judged by the misfit alone.
    covariance: Complexes | None = None
    # What is wrong with the measurement. While there is any, nothing is decided.
    doubts: tuple[str, ...] = ()
    sensors: SensorErrors = SensorErrors()

    def __post_init__(self) -> None:
        if len(self.frequency_hz) < MIN_TONES:
            raise InputError(
                f"{self.name} has {len(self.frequency_hz)} tones; at least {MIN_TONES} are needed"
            )
        if not (np.diff(self.frequency_hz, prepend=0) > 0).all() or not np.isfinite(self.values).all():
            raise InputError(f"{self.name} needs finite values at distinct, rising frequencies above 0 Hz")

    @cached_property
    def interpolant(self) -> Interpolant:
        return Interpolant(self.frequency_hz, self.values, self.covariance)

    @cached_property
    def samples_hz(self) -> Floats:
        """From 0 Hz to the last tone, closely enough to follow the model and its error."""
        tones_hz = self.frequency_hz
        per_gap = int(np.clip(_POINTS_IN_ALL // len(tones_hz), 2, _POINTS_PER_GAP))
        positions = np.linspace(0, len(tones_hz) - 1, min(per_gap * (len(tones_hz) - 1), _MOST_POINTS) + 1)
        between_hz = np.interp(positions, np.arange(len(tones_hz)), tones_hz)
        below_hz = tones_hz[0] * np.linspace(0, 1, _POINTS_BELOW) ** 2
        hz: Floats = np.unique(np.r_[below_hz, between_hz, self.interpolant.landmarks_hz].round(9))
        return hz

    @cached_property
    def _error_axes(self) -> Complexes:
        """At each of `samples_hz`, the half axes of an ellipsoid around the truth: (4, samples, 2, 2)."""
        hz, lowest_hz = self.samples_hz, self.frequency_hz[0]
        slowest_hz = max(allowances.HIDDEN_MODE_SHARE * lowest_hz, allowances.SLOWEST_RINGING_HZ)
        bands = np.split(hz, np.searchsorted(hz, [min(slowest_hz, lowest_hz), lowest_hz]))
        dampings = None, allowances.SLOW_HIDDEN_DAMPING, HIDDEN_DAMPING
        doubt = Doubt.joined([*map(self.interpolant.doubt, bands, dampings)])
        squares, directions = np.linalg.eigh(doubt.bound)
        axes: Complexes = directions * np.sqrt(np.maximum(squares, 0))[:, None]
        return np.moveaxis(axes, 2, 0).reshape(4, -1, 2, 2)

    def at(self, frequency_hz: Floats) -> Complexes:
        """Shape (5, frequencies, 2, 2): the estimate, and its rivals at the ends of its error's four axes."""
        nearest = np.searchsorted((self.samples_hz[1:] + self.samples_hz[:-1]) / 2, frequency_hz)
        estimate = self.interpolant.at(frequency_hz)
        return np.concatenate([estimate[None], estimate + self._error_axes[:, nearest]])

    @cached_property
    def unstable_poles(self) -> Complexes:
        """Those of the model, in 1/s, that the tones show clearly. Each of a pair is listed."""
        poles = self.interpolant.poles
        pole_hz = abs(poles) / (2 * np.pi)
        size = np.interp(pole_hz, self.frequency_hz, np.linalg.norm(self.values, axis=(1, 2)))
        # The sensors' delay, or the scan's own, can look like a fast unstable pole.
        inside = pole_hz < self.frequency_hz[-1] / 2
        found: Complexes = poles[(poles.real > 0) & inside & (self.interpolant.peaks > _VISIBLE * size)]
        return found

    @property
    def unstable_modes_hz(self) -> list[float]:
        return sorted(float(pole.imag) / (2 * np.pi) for pole in self.unstable_poles if pole.imag >= 0)

    @cached_property
    def passivity(self) -> Floats:
        """The least conductance in any direction, as a share of the matrix's size. Negative is active."""
        least = np.linalg.eigvalsh(self.values + self.values.conj().swapaxes(1, 2))[:, 0] / 2
        share: Floats = least / (np.linalg.norm(self.values, 2, axis=(1, 2)) + 1e-300)
        return share
