"""Sees from the terminals that the device has lost step with the source."""

import numpy as np

from analysis.arrays import Floats
from analysis.events.slips import Terminals, slips_among
from analysis.signals.frames import space_vector

# A slip takes less than this.
_KEPT_CYCLES = 300
# Turns count from the first cycle kept, so it must not lie in a fault. This many more may be kept.
_MOST_EXTRA_CYCLES = 3000
_HEALTHY_PU = 0.8


class SlipWatch:
    """It reads the last cycles as an assessment reads a capture, and acts only on a slip that is sure."""

    def __init__(self, f0_hz: float, sample_rate_hz: float, q_pu: float) -> None:
        self.has_slipped = False
        self._cycle, self._q_pu = round(sample_rate_hz / f0_hz), q_pu
        self._step_rad, self._done = 2 * np.pi * f0_hz / sample_rate_hz, 0
        self._waiting = np.empty((0, 6))
        # The voltage, the current and the impedance of each cycle.
        self._kept = np.empty((3, 0), complex)

    def see(self, samples_pu: Floats, impedance_pu: complex) -> None:
        """Takes every block in turn, with the impedance that lies between the source and the sensors."""
        self._waiting = np.concatenate([self._waiting, samples_pu])
        whole, self._waiting = np.split(self._waiting, [len(self._waiting) // self._cycle * self._cycle])
        if not len(whole):
            return
        frame = np.exp(-1j * self._step_rad * (self._done + np.arange(len(whole))))
        self._done += len(whole)
        new = [
            (space_vector(each) * frame).reshape(-1, self._cycle).mean(axis=1) for each in np.hsplit(whole, 2)
        ]
        self._kept = np.hstack(
            [self._kept[:, self._first_to_keep() :], [*new, np.full_like(new[0], impedance_pu)]]
        )
        voltages, currents, impedances_pu = self._kept
        terminals = Terminals(voltages, currents, voltages - impedances_pu * currents, impedances_pu, lag=1)
        self.has_slipped |= bool(slips_among(terminals, self._q_pu)[0])

    def _first_to_keep(self) -> int:
        """The latest cycle that is old enough, and has a healthy voltage at the terminals and the source."""
        voltages, currents, impedances_pu = self._kept[:, :-_KEPT_CYCLES]
        levels_pu = np.minimum(abs(voltages), abs(voltages - impedances_pu * currents))
        healthy = np.flatnonzero(levels_pu > _HEALTHY_PU)
        return max(int(healthy.max(initial=0)), len(voltages) - _MOST_EXTRA_CYCLES)
