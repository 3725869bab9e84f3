"""A virtual device's own protection: voltage, frequency and current against time."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat

from analysis.arrays import Complexes, Floats
from analysis.settings import Settings
from analysis.signals.frames import PHASE_AXES

# The voltage and the frequency are worked out every half cycle.
_VOLTAGE_HALF_CYCLES = 2
_FREQUENCY_HALF_CYCLES = 6
# With less voltage there is no frequency to measure.
_BLOCKING_PU = 0.3


class LevelStage(Settings):
    # The bound catches per cent typed for per unit.
    pu: float = Field(gt=0, le=10)
    after_s: NonNegativeFloat


class FrequencyStage(Settings):
    # From the rated frequency, since a device takes its bench's. The bound catches a frequency typed in full.
    by_hz: float = Field(gt=0, le=15)
    after_s: NonNegativeFloat


class ProtectionSettings(Settings):
    """A stage trips once its level has been passed for its time, with no break. By default nothing trips."""

    under_voltage: tuple[LevelStage, ...] = ()
    over_voltage: tuple[LevelStage, ...] = ()
    under_frequency: tuple[FrequencyStage, ...] = ()
    over_frequency: tuple[FrequencyStage, ...] = ()
    over_current: tuple[LevelStage, ...] = ()
    # It then ignores a start command, as a device does that has to be reset by hand.
    latches: bool = False


class _Timer:
    """Times how long a reading has been above a level."""

    def __init__(self, level: float, after_s: float, interval_s: float) -> None:
        self._level, self._most_readings = level, after_s / interval_s
        self._count = 0

    def runs_out(self, readings: Floats) -> bool:
        is_above = readings > self._level
        if not is_above.any():
            self._count = 0 if len(readings) else self._count
            return False
        spells = np.diff(np.flatnonzero(~is_above), prepend=-1 - self._count, append=len(readings)) - 1
        self._count = int(spells[-1])
        return bool(spells.max() > self._most_readings)


class Protection:
    """Voltages are the rms of each line-to-line voltage over a cycle. The current is its vector's size."""

    def __init__(self, settings: ProtectionSettings, step_s: float, f0_hz: float) -> None:
        self._settings, self._step_s = settings, step_s
        half_cycle = round(1 / (2 * f0_hz * step_s))
        self._interval_s = half_cycle * step_s
        self._to_phasor = np.exp(-2j * np.pi * f0_hz * step_s * np.arange(half_cycle)) / half_cycle
        self._rated_turn = np.exp(2j * np.pi * f0_hz * self._interval_s)
        self.is_latched = False
        self.reset()

    def reset(self) -> None:
        """For a new start."""
        settings, interval_s = self._settings, self._interval_s
        # A timer looks for a high reading, so what must not be low is given to it negated.
        self._timers = {
            "under_voltage": [_Timer(-each.pu, each.after_s, interval_s) for each in settings.under_voltage],
            "over_voltage": [_Timer(each.pu, each.after_s, interval_s) for each in settings.over_voltage],
            "under_frequency": [
                _Timer(each.by_hz, each.after_s, interval_s) for each in settings.under_frequency
            ],
            "over_frequency": [
                _Timer(each.by_hz, each.after_s, interval_s) for each in settings.over_frequency
            ],
            "over_current": [_Timer(each.pu, each.after_s, self._step_s) for each in settings.over_current],
        }
        self._voltage: Complexes = np.empty(0, complex)

    def trips(self, voltage: Complexes, current: Complexes) -> bool:
        """Takes each block of a running device, as space vectors."""
        if not any(self._timers.values()):
            return False
        lines_pu, deviation_hz = self._measure(voltage)
        readings = {
            "under_voltage": -lines_pu.min(axis=1),
            "over_voltage": lines_pu.max(axis=1),
            "under_frequency": -deviation_hz,
            "over_frequency": deviation_hz,
            "over_current": abs(current),
        }
        if not any(
            timer.runs_out(readings[name]) for name, timers in self._timers.items() for timer in timers
        ):
            return False
        self.is_latched = self._settings.latches
        return True

    def _measure(self, voltage: Complexes) -> tuple[Floats, Floats]:
        """The three line voltages and the frequency's deviation, at each half cycle that this block ends."""
        half_cycle = len(self._to_phasor)
        self._voltage = np.concatenate([self._voltage, voltage])
        halves = self._voltage[: len(self._voltage) // half_cycle * half_cycle].reshape(-1, half_cycle)
        new = len(halves) - _FREQUENCY_HALF_CYCLES
        if new <= 0:
            return np.empty((0, 3)), np.empty(0)
        self._voltage = self._voltage[new * half_cycle :]

        # The line voltage opposite a phase is Im(v / axis). Twice its square is |v|^2 - Re(v^2 / axis^2).
        sizes = np.einsum("ij,ij->i", halves.view(float), halves.view(float))
        squares = np.outer(np.einsum("ij,ij->i", halves, halves), PHASE_AXES**-2).real
        mean_squares = (sizes[:, None] - squares) / half_cycle
        lines_pu = np.sqrt(abs(_moving_mean(mean_squares, _VOLTAGE_HALF_CYCLES)[-new:]))

        phasors = halves @ self._to_phasor
        turned_rad = np.angle(phasors[1:] * (phasors[:-1] * self._rated_turn).conj())
        deviation_hz = _moving_mean(turned_rad, _FREQUENCY_HALF_CYCLES) / (2 * math.pi * self._interval_s)
        return lines_pu, np.where(abs(phasors[-new:]) > _BLOCKING_PU, deviation_hz, 0.0)


def _moving_mean(values: Floats, count: int) -> Floats:
    means: Floats = np.lib.stride_tricks.sliding_window_view(values, count, axis=0).mean(axis=-1)
    return means
