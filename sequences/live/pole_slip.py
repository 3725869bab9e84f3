"""Sees from the terminals that the device has lost step with the source."""

import numpy as np

from analysis.arrays import Floats
from analysis.signals.frames import space_vector

# In a slip, the active current goes from this much one way to this much the other.
REVERSAL_PU = 0.5
# Meanwhile the device absorbs this much reactive current, and clearly more than at its dispatch.
ABSORBING_PU = 0.75
BEYOND_DISPATCH_PU = 0.3
# A jump can throw the current across in less time.
LEAST_CYCLES = 3
# With the grid's, it bounds the current of a slip on a weak grid.
DEVICE_REACTANCE_PU = 0.3
# With less voltage there is no angle to compare with.
LEAST_SOURCE_PU = 0.15
# In a swell, a device that is in step absorbs a large current too.
SWELL_PU = 1.05


class SlipWatch:
    """A device E behind a reactance X drives I = (E exp(j delta) - Vs) / jX into the source Vs.

    As delta passes 180 degrees, the active current E sin(delta) / X reverses, while the source supplies the
    largest reactive current. A current limit makes both smaller, and keeps their signs.
    """

    def __init__(self, f0_hz: float, sample_rate_hz: float, q_pu: float) -> None:
        self.has_slipped = False
        cycle = round(sample_rate_hz / f0_hz)
        self._fundamental = np.exp(-2j * np.pi * f0_hz / sample_rate_hz * np.arange(cycle)) / cycle
        self._absorbing_pu = max(ABSORBING_PU, BEYOND_DISPATCH_PU - q_pu)
        self._waiting = np.empty((0, 6))
        # Of each cycle since it began to absorb.
        self._active_pu: list[float] = []

    def see(self, samples_pu: Floats, impedance_pu: complex) -> None:
        """Takes every block in turn, with the impedance that lies between the source and the sensors."""
        cycle = len(self._fundamental)
        self._waiting = np.concatenate([self._waiting, samples_pu])
        whole, self._waiting = np.split(self._waiting, [len(self._waiting) // cycle * cycle])
        voltages, currents = (
            space_vector(phases).reshape(-1, cycle) @ self._fundamental for phases in np.hsplit(whole, 2)
        )
        sources = voltages - impedance_pu * currents
        # An error in the impedance can make the source look high, but a slip lowers the terminals.
        is_swell = (abs(sources) > SWELL_PU) & (abs(voltages) > 1)
        # Against the source, and as they would be on a grid that lets 1 pu flow.
        currents = (
            currents * np.exp(-1j * np.angle(sources)) * max(abs(impedance_pu) + DEVICE_REACTANCE_PU, 1)
        )
        absorbs = (currents.imag > self._absorbing_pu) & (abs(sources) > LEAST_SOURCE_PU) & ~is_swell
        for active_pu, is_absorbing in zip(currents.real, absorbs, strict=True):
            spell = self._active_pu = [*self._active_pu, active_pu] if is_absorbing else []
            if len(spell) >= LEAST_CYCLES and min(max(spell), -min(spell)) > REVERSAL_PU:
                self.has_slipped = True
