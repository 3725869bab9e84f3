"""The site of a converter that can only be simulated by itself, behind an impedance."""

import numpy as np

from analysis.arrays import Complexes
from controllers.time_domain.converter import Converter
from controllers.time_domain.site import SiteBlock, SiteCircuit


class LoneSite:
    """A `Site` with no load and no second unit."""

    def __init__(self, converter: Converter, stopped_susceptance_pu: float = 0.0) -> None:
        self.step_s, self.units = converter.step_s, (converter,)
        self._stopped_pu, self._was_running = 1j * stopped_susceptance_pu, False

    def advance(self, source_pu: Complexes, circuit: SiteCircuit) -> SiteBlock:
        (converter,), (state,) = self.units, circuit.units
        if state == "running":
            if not self._was_running:
                converter.synchronise(complex(source_pu[0]))
            voltage, current = converter.advance(source_pu, circuit.grid_pu)
        elif circuit.grid_pu is None:
            voltage = current = np.zeros_like(source_pu)
        else:
            # As phasors: the capacitor's ringing is left out.
            admittance_pu = self._stopped_pu * (state == "blocked")
            voltage = source_pu / (1 + admittance_pu * circuit.grid_pu)
            current = -admittance_pu * voltage
        self._was_running = state == "running"
        return SiteBlock(voltage, (current,), current)
