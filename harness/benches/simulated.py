"""The virtual bench that a bench file describes."""

from pathlib import Path
from typing import TYPE_CHECKING

from analysis.rating import Rating
from controllers.model import Model
from harness.configuration.device_file import load_device, load_protection
from instruments.limits import Limits
from instruments.virtual.daq_loader import daq_stand_in
from instruments.virtual.tables import Tables, instrument_tables

if TYPE_CHECKING:
    from harness.benches.file import VirtualTable
    from instruments.virtual.bench import VirtualBench


class Simulation:
    """A grid-following converter in sampled form brings its DSP with it."""

    def __init__(self, settings: "VirtualTable", rating: Rating, limits: Limits, device_path: Path) -> None:
        self._settings, self._rating, self._limits = settings, rating, limits
        if settings.kind == "power":
            daq_stand_in()  # It says what to install, before any driver misses it.
        self.device = load_device(device_path)
        if "protection" not in settings.model_fields_set:
            self._settings = settings.model_copy(update={"protection": load_protection(device_path)})
        self.protection = self._settings.protection

    def planned_tables(self) -> Tables:
        bench = self._settings, self._rating, self._limits
        if isinstance(self.device, Model):
            return instrument_tables(
                *bench, "voltage" if self.device.reactive_reference == "v_ref_pu" else "power"
            )
        from instruments.virtual.dsp import dsp_table

        return instrument_tables(*bench, "power") | {"dsp": dsp_table()}

    def stand_ins(self, realtime: bool = False) -> "VirtualBench":
        """Compiles the plant. Entering the result starts the servers."""
        from instruments.virtual.bench import VirtualBench

        settings = self._settings.model_copy(update={"realtime": realtime or self._settings.realtime})
        if isinstance(self.device, Model):
            return VirtualBench(settings, self._rating, self.device, limits=self._limits)
        from instruments.virtual.dsp import VirtualDsp

        device = self.device.with_parameters(**self._rating.model_dump())
        dsp = VirtualDsp(device, settings.dsp, settings.dsp_budget)
        return VirtualBench(settings, self._rating, dsp.converter, {"dsp": dsp}, limits=self._limits)
