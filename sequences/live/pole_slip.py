"""Sees from the terminals that the device has lost step with the source."""

import cmath
import math

import numpy as np

from analysis.arrays import Floats
from analysis.signals.frames import space_vector

# A jump or a swing turns the current by half a turn at most, and it comes back the same way.
SLIPPED_RAD = math.radians(300)
# With less voltage there is no angle to compare with.
LEAST_SOURCE_PU = 0.15
# In a swell, a device that is in step absorbs a large current too.
SWELL_PU = 1.05
# Nearer to the centre than this, the current's bearing is mostly ripple.
BLIND_PU = 0.1


class SlipWatch:
    """A device E behind a reactance X drives I = (E exp(j delta) - Vs) / jX into the source Vs.

    As delta makes a full turn, I goes once round a loop from the dispatch to a large absorbing current and
    back. A current limit shrinks the loop, but not to under 1 pu. So the turns of I are counted, about a
    point halfway between the dispatch's reactive current and 1 pu absorbed.
    """

    def __init__(self, f0_hz: float, sample_rate_hz: float, q_pu: float) -> None:
        cycle = round(sample_rate_hz / f0_hz)
        self._fundamental = np.exp(-2j * np.pi * f0_hz / sample_rate_hz * np.arange(cycle)) / cycle
        self._centre_pu = 1j * (1 - q_pu) / 2
        self._waiting = np.empty((0, 6))
        self._bearing: complex | None = None
        self._turned_rad = 0.0

    @property
    def has_slipped(self) -> bool:
        return abs(self._turned_rad) > SLIPPED_RAD

    def see(self, samples_pu: Floats, impedance_pu: complex) -> None:
        """Takes every block in turn, with the impedance that lies between the source and the sensors."""
        cycle = len(self._fundamental)
        self._waiting = np.concatenate([self._waiting, samples_pu])
        whole, self._waiting = np.split(self._waiting, [len(self._waiting) // cycle * cycle])
        voltages, currents = (
            space_vector(phases).reshape(-1, cycle) @ self._fundamental for phases in np.hsplit(whole, 2)
        )
        for voltage, current in zip(voltages.tolist(), currents.tolist(), strict=True):
            if not self.has_slipped:
                self._follow(voltage, current, voltage - impedance_pu * current)

    def _follow(self, voltage_pu: complex, current_pu: complex, source_pu: complex) -> None:
        # An error in the impedance can make the source look high, but a slip lowers the terminals.
        if abs(source_pu) > SWELL_PU and abs(voltage_pu) > 1:
            self._bearing, self._turned_rad = None, 0.0
        elif abs(source_pu) > LEAST_SOURCE_PU:
            bearing = current_pu * abs(source_pu) / source_pu - self._centre_pu
            if abs(bearing) > BLIND_PU:
                self._turned_rad += cmath.phase(bearing / (self._bearing or bearing))
                self._bearing = bearing
