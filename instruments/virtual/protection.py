"""The virtual device's own protection."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from analysis.arrays import Complexes
from analysis.settings import Settings


class ProtectionSettings(Settings):
    """On the magnitudes of the space vectors. By default nothing trips."""

    least_voltage_pu: float = Field(0.0, ge=0, le=1)
    current_pu: PositiveFloat | None = None
    delay_s: NonNegativeFloat = 0.05
    # It then ignores a start command, as a device does that has to be reset by hand.
    latches: bool = False


class Protection:
    def __init__(self, settings: ProtectionSettings, step_s: float) -> None:
        self._settings, self._step_s = settings, step_s
        self._steps_outside = 0
        self.is_latched = False

    def trips(self, voltage: Complexes, current: Complexes) -> bool:
        """Takes each block of a running device. True if it has been outside its range for the delay."""
        settings = self._settings
        if not (settings.least_voltage_pu or settings.current_pu):
            return False
        is_inside = (abs(voltage) >= settings.least_voltage_pu) & (
            abs(current) <= (settings.current_pu or math.inf)
        )
        spells = np.diff(np.flatnonzero(is_inside), prepend=-1 - self._steps_outside, append=len(voltage)) - 1
        has_tripped = bool(spells.max() * self._step_s > settings.delay_s)
        self._steps_outside = 0 if has_tripped else int(spells[-1])
        self.is_latched |= has_tripped and settings.latches
        return has_tripped
