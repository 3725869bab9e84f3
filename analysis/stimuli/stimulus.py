"""A state of the grid's voltage, and the tones that may ride on it."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.signals.exponentials import synthesise

MAX_TONES = 64
# The highest harmonic for which a set of tones still counts as periodic.
MAX_HARMONIC = 2**15


def common_period_s(frequency_hz: Floats) -> float | None:
    """The shortest time that holds a whole number of cycles of every tone, if there is one."""
    highest_hz = float(frequency_hz.max())
    cycles = 1
    for ratio in frequency_hz / highest_hz:
        fraction = Fraction(ratio).limit_denominator(MAX_HARMONIC)
        cycles = math.lcm(cycles, fraction.denominator)
        if abs(fraction - ratio) > 1e-11 or cycles > MAX_HARMONIC:
            return None
    return cycles / highest_hz


@dataclass(frozen=True, eq=False)
class Tones:
    """Cosines on the voltage's magnitude and angle, as complex amplitudes at the start of the stimulus."""

    frequency_hz: Floats
    magnitude_pu: Complexes
    angle_rad: Complexes

    @classmethod
    def from_table(cls, table: Floats) -> "Tones":
        return cls(table[:, 0], table[:, 1] + 1j * table[:, 2], table[:, 3] + 1j * table[:, 4])

    def table(self) -> Floats:
        """A row for each tone: its frequency, then the real and imaginary parts of its two amplitudes."""
        magnitude, angle = self.magnitude_pu, self.angle_rad
        return np.column_stack([self.frequency_hz, magnitude.real, magnitude.imag, angle.real, angle.imag])

    def snapshot(self) -> "Tones":
        try:
            hz, *amplitudes = np.broadcast_arrays(
                np.atleast_1d(self.frequency_hz), self.magnitude_pu, self.angle_rad
            )
            magnitude_pu, angle_rad = np.array(amplitudes, complex).reshape(2, len(hz))
            return Tones(hz.astype(float, casting="same_kind"), magnitude_pu, angle_rad)
        except (TypeError, ValueError) as error:
            raise InputError(
                "Tones needs real frequencies, and one magnitude and one angle for each"
            ) from error

    def at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """The change of magnitude and of angle at each time."""
        turns = np.exp(2j * np.pi * np.outer(time_s, self.frequency_hz))
        return (turns @ self.magnitude_pu).real, (turns @ self.angle_rad).real

    def sampled(self, start_s: float, step_s: float, count: int) -> Floats:
        """As `at`, for evenly spaced times, and many times quicker. The shape is (count, 2)."""
        rates = 2j * np.pi * self.frequency_hz
        amplitudes = np.column_stack([self.magnitude_pu, self.angle_rad])
        return synthesise(rates * step_s, amplitudes * np.exp(rates * start_s)[:, None], count)

    @property
    def peak_pu(self) -> float:
        """The largest length of the (magnitude, angle) change. It errs high, by at most 0.2 %.

        It is not cached, since the arrays can be changed in place.
        """
        power = abs(self.magnitude_pu) ** 2 + abs(self.angle_rad) ** 2
        all_in_phase = float(np.sqrt((power + abs(self.magnitude_pu**2 + self.angle_rad**2)) / 2).sum())
        period_s = common_period_s(self.frequency_hz)
        at_start = math.hypot(self.magnitude_pu.real.sum(), self.angle_rad.real.sum())
        if period_s is None or math.isclose(at_start, all_in_phase):
            return all_in_phase
        per_cycle = 64
        count = per_cycle * round(period_s * self.frequency_hz.max())
        seen = math.sqrt((self.sampled(0, period_s / count, count) ** 2).sum(axis=1).max())
        # Bernstein's inequality bounds what can hide between two samples.
        return min(all_in_phase, seen / math.cos(math.pi / per_cycle))


@dataclass(frozen=True, eq=False)
class Stimulus:
    """A state of the source, which lasts until the next one. With `fade_s` zero it is a declared jump."""

    voltage_pu: float = 1.0
    angle_rad: float = 0.0
    tones: Tones | None = None
    fade_s: float = 0.2
    # The next stimulus waits in the output's queue. This says that the extra time does no harm.
    may_overrun: bool = False

    def snapshot(self) -> "Stimulus":
        """A copy that shares no array with its maker, so that what was checked is what is played."""
        tones = self.tones.snapshot() if self.tones else None
        return Stimulus(
            float(self.voltage_pu), float(self.angle_rad), tones, float(self.fade_s), bool(self.may_overrun)
        )

    def at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """Magnitude and angle once the fade is over, by time since the start."""
        zero = np.zeros_like(time_s)
        magnitude_pu, angle_rad = self.tones.at(time_s) if self.tones else (zero, zero)
        return self.voltage_pu + magnitude_pu, self.angle_rad + angle_rad
